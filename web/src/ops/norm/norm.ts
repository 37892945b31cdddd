import type { Gpu } from "../../gpu/gpu.ts";
import type { ElementType, Tensor } from "../../gpu/tensor.ts";
import { boundedInputType } from "../matmul/variants.ts";
import { CAST_OUTPUT } from "../shared/cast-output.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import source from "./norm.wgsl";

const NORM = reductionKernel("norm", source, CAST_OUTPUT);

/** Each is [1, width]. */
export interface ScaleAndShift {
  readonly scale: Tensor;
  readonly shift: Tensor;
}

export interface RmsNorm {
  readonly weight: Tensor;
  readonly eps: number;
  /** Whether it multiplies by 1 + weight, as Gemma's does. */
  readonly plusOne?: boolean | undefined;
}

export interface NormOptions extends Pick<RmsNorm, "plusOne"> {
  /** Is added to the result. */
  readonly residual?: Tensor | undefined;
  readonly type?: ElementType;
}

/** normal * (scaleBase + scale) + shift. Only a norm that has a shift centres its rows. */
export interface Affine {
  readonly scale: Tensor;
  readonly shift: Tensor | null;
  readonly scaleBase: number;
}

export function normalise(gpu: Gpu, x: Tensor, by: Affine, eps: number, options: NormOptions = {}): Tensor {
  const { type = "f32", residual = null } = options;
  const out = gpu.empty(x.rows, x.cols, { type });
  const reduction = { items: x.rows, lanes: 64, defines: { centred: by.shift !== null, outType: type } };
  const args = { ...by, rows: x.rows, cols: x.cols, eps, x, residual, hasResidual: residual !== null, out };
  runReduction(gpu, NORM, reduction, args);
  return out;
}

export const rmsAffine = (scale: Tensor, { plusOne }: NormOptions = {}): Affine => ({
  scale,
  shift: null,
  scaleBase: plusOne ? 1 : 0,
});

export function rmsNorm(gpu: Gpu, x: Tensor, weight: Tensor, eps: number, options?: NormOptions): Tensor {
  return normalise(gpu, x, rmsAffine(weight, options), eps, options);
}

/** By default in the type that a matmul takes. */
export function layerNorm(gpu: Gpu, x: Tensor, by: ScaleAndShift, eps: number, type?: ElementType): Tensor {
  return normalise(gpu, x, { ...by, scaleBase: 0 }, eps, { type: type ?? boundedInputType(gpu, x.rows) });
}

/** layerNorm(x) * (1 + scale) + shift, in the type that a matmul takes. */
export function modulatedNorm(gpu: Gpu, x: Tensor, { scale, shift }: ScaleAndShift, eps: number): Tensor {
  return normalise(gpu, x, { scale, shift, scaleBase: 1 }, eps, { type: boundedInputType(gpu, x.rows) });
}
