import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import source from "./scale.wgsl";

const SCALE = { name: "scale", source };

function run(gpu: Gpu, x: Tensor, scalar: Tensor | null, cap: number): Tensor {
  const out = gpu.empty(x.rows, x.cols);
  gpu.run(SCALE, {}, { rows: x.rows, cols: x.cols, cap, x, scalar, out }, ceilDiv(x.rows * x.cols, 64));
  return out;
}

/** x times a weight that has one element. */
export const scaleBy = (gpu: Gpu, x: Tensor, scalar: Tensor): Tensor => run(gpu, x, scalar, 0);

/** cap * tanh(x / cap). What is not finite stays so, for the sampler to report. */
export const softCap = (gpu: Gpu, x: Tensor, cap: number): Tensor => run(gpu, x, null, cap);
