import { roundUp } from "../gpu/tensor.ts";
import source from "./int8.wgsl";
import { type Scheme, SNORM } from "./scheme.ts";
import words from "./words.wgsl";

/** One byte a weight, and one scale a row. */
export const INT8: Scheme = {
  name: "int8",
  planes: [{ suffix: ".q", rowBytes: (vec4s) => roundUp(vec4s, 8) * 4 }],
  quantised: true,
  scaleFactor: SNORM,
  source: words + source,
};
