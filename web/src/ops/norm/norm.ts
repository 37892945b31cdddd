import type { Gpu } from "../../gpu/gpu.ts";
import type { ElementType, Tensor } from "../../gpu/tensor.ts";
import { boundedInputType } from "../matmul/variants.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import stored from "../shared/stored.wgsl";
import source from "./norm.wgsl";

const NORM = reductionKernel("norm", source, stored);

/** Each is [1, width]. */
export interface ScaleAndShift {
  readonly scale: Tensor;
  readonly shift: Tensor;
}

type Affine = { scale: Tensor; shift: Tensor | null; scaleBase: number };

function normalise(gpu: Gpu, x: Tensor, by: Affine, eps: number, type: ElementType): Tensor {
  const out = gpu.empty(x.rows, x.cols, { type });
  const reduction = { items: x.rows, lanes: 64, defines: { centred: by.shift !== null, outType: type } };
  runReduction(gpu, NORM, reduction, { ...by, rows: x.rows, cols: x.cols, eps, x, out });
  return out;
}

export function rmsNorm(gpu: Gpu, x: Tensor, weight: Tensor, eps: number, type: ElementType = "f32"): Tensor {
  return normalise(gpu, x, { scale: weight, shift: null, scaleBase: 0 }, eps, type);
}

/** By default in the type that a matmul takes. */
export function layerNorm(gpu: Gpu, x: Tensor, by: ScaleAndShift, eps: number, type?: ElementType): Tensor {
  return normalise(gpu, x, { ...by, scaleBase: 0 }, eps, type ?? boundedInputType(gpu, x.rows));
}

/** layerNorm(x) * (1 + scale) + shift, in the type that a matmul takes. */
export function modulatedNorm(gpu: Gpu, x: Tensor, { scale, shift }: ScaleAndShift, eps: number): Tensor {
  return normalise(gpu, x, { scale, shift, scaleBase: 1 }, eps, boundedInputType(gpu, x.rows));
}
