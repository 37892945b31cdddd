import { roundUp } from "../gpu/tensor.ts";
import source from "./float32.wgsl";
import type { Scheme } from "./scheme.ts";

/** A matrix that is not quantised. */
export const FLOAT32: Scheme = {
  name: "float32",
  planes: [{ suffix: "", rowBytes: (vec4s) => roundUp(vec4s, 4) * 16 }],
  quantised: false,
  scaleFactor: 1,
  source,
};
