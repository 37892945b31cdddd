import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import { type Filter, filterArguments } from "./causal-conv.ts";
import source from "./gated-conv-gradient.wgsl";

const GATED_CONV_GRADIENT = { name: "gated-conv-gradient", source };

/** Adds to the gradient of x, which must be a whole text. */
export function gatedConvGradient(gpu: Gpu, x: Tensor, filter: Filter, dy: Tensor, dx: Tensor): void {
  const args = { ...filterArguments(x, dy.cols, filter), taps: filter.weight.cols / dy.cols, dy, dx };
  gpu.run(GATED_CONV_GRADIENT, {}, args, ceilDiv(dy.rows * dy.cols, 64));
}
