import source from "./int8.wgsl";
import { type Scheme, SNORM } from "./scheme.ts";

/** One byte a weight, and one scale a row. */
export const INT8: Scheme = {
  name: "int8",
  planes: [{ suffix: ".q", rowBytes: (vec4s) => vec4s * 4 }],
  quantised: true,
  scaleFactor: SNORM,
  source,
};
