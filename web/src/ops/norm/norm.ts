import type { Gpu } from "../../gpu/gpu.ts";
import type { ElementType, Tensor } from "../../gpu/tensor.ts";
import { boundedInputType } from "../matmul/variants.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import stored from "../shared/stored.wgsl";
import source from "./norm.wgsl";

const NORM = reductionKernel("norm", source, stored);

function normalise(gpu: Gpu, x: Tensor, scale: Tensor, shift: Tensor | null, eps: number, type: ElementType): Tensor {
  const out = gpu.empty(x.rows, x.cols, { type });
  const reduction = { items: x.rows, lanes: 64, defines: { modulated: shift !== null, outType: type } };
  runReduction(gpu, NORM, reduction, { rows: x.rows, cols: x.cols, eps, x, scale, shift, out });
  return out;
}

export function rmsNorm(gpu: Gpu, x: Tensor, weight: Tensor, eps: number, type: ElementType = "f32"): Tensor {
  return normalise(gpu, x, weight, null, eps, type);
}

/** layerNorm(x) * (1 + scale) + shift, in the type that a matmul takes. scale, shift: [1, width] */
export function modulatedNorm(gpu: Gpu, x: Tensor, by: { scale: Tensor; shift: Tensor }, eps: number): Tensor {
  return normalise(gpu, x, by.scale, by.shift, eps, boundedInputType(gpu, x.rows));
}
