import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import source from "./norm.wgsl";

const NORM = reductionKernel("norm", source);

function normalise(gpu: Gpu, x: Tensor, scale: Tensor, shift: Tensor | null, eps: number): Tensor {
  const out = gpu.empty(x.rows, x.cols);
  const reduction = { items: x.rows, lanes: 64, defines: { modulated: shift !== null } };
  runReduction(gpu, NORM, reduction, { rows: x.rows, cols: x.cols, eps, x, scale, shift, out });
  return out;
}

export function rmsNorm(gpu: Gpu, x: Tensor, weight: Tensor, eps: number): Tensor {
  return normalise(gpu, x, weight, null, eps);
}

/** layerNorm(x) * (1 + scale) + shift. scale, shift: [1, width] */
export function modulatedNorm(gpu: Gpu, x: Tensor, by: { scale: Tensor; shift: Tensor }, eps: number): Tensor {
  return normalise(gpu, x, by.scale, by.shift, eps);
}
