import { roundUp } from "../gpu/tensor.ts";
import grouped from "./groups.wgsl";
import { GROUP_VEC4S, INT4 } from "./int4.ts";
import source from "./int6.wgsl";
import type { Plane, Scheme } from "./scheme.ts";
import words from "./words.wgsl";

const [upperBits, groups] = INT4.planes as [Plane, Plane];

/** Six bits a weight, in int4's groups. The upper four lie as int4's do, and the lower two apart. */
export const INT6: Scheme = {
  ...INT4,
  name: "int6",
  planes: [upperBits, { suffix: ".l", rowBytes: (vec4s) => roundUp(vec4s, GROUP_VEC4S) }, groups],
  source: words + source + grouped,
};
