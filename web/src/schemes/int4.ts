import { ceilDiv, roundUp } from "../gpu/tensor.ts";
import grouped from "./groups.wgsl";
import source from "./int4.wgsl";
import { type Scheme, SNORM } from "./scheme.ts";
import words from "./words.wgsl";

export const GROUP_VEC4S = 8;

/** Four bits a weight, in groups of 32 that each have a spread and a centre. */
export const INT4: Scheme = {
  name: "int4",
  planes: [
    { suffix: ".q", rowBytes: (vec4s) => roundUp(vec4s, GROUP_VEC4S) * 2 },
    { suffix: ".g", rowBytes: (vec4s) => roundUp(ceilDiv(vec4s, GROUP_VEC4S), 2) * 2 },
  ],
  quantised: true,
  scaleFactor: SNORM,
  source: words + source + grouped,
  groupVec4s: GROUP_VEC4S,
};
