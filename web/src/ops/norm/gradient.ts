import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { addTo, clear, multiply } from "../elementwise/elementwise.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import { modulatedNorm } from "./norm.ts";
import source from "./norm-gradient.wgsl";

const NORM_GRADIENT = reductionKernel("norm-gradient", source);

interface Norm {
  readonly x: Tensor;
  readonly scale: Tensor;
  readonly eps: number;
}

function addToInput(gpu: Gpu, { x, scale, eps }: Norm, modulated: boolean, dy: Tensor, dx: Tensor): void {
  const args = { rows: x.rows, cols: x.cols, eps, scaleBase: modulated, centred: modulated, x, scale, dy, dx };
  runReduction(gpu, NORM_GRADIENT, { items: x.rows, lanes: 64 }, args);
}

export const rmsNormGradient = (gpu: Gpu, norm: Norm, dy: Tensor, dx: Tensor): void =>
  addToInput(gpu, norm, false, dy, dx);

/** Adds to each of the gradients that is given. */
export function modulatedNormGradient(
  gpu: Gpu,
  norm: Norm,
  dy: Tensor,
  gradients: Readonly<Record<"x" | "scale" | "shift", Tensor | undefined>>,
): void {
  const { x, scale, shift } = gradients;
  if (x) addToInput(gpu, norm, true, dy, x);
  if (shift) addTo(gpu, shift, dy);
  if (!scale) return;
  gpu.scope(() => {
    const zeros = clear(gpu, gpu.empty(1, dy.cols));
    const normal = modulatedNorm(gpu, norm.x, { scale: zeros, shift: zeros }, norm.eps);
    multiply(gpu, normal, { by: [dy], adds: true }, scale);
  });
}
