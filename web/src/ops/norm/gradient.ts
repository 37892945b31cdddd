import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { addTo, clear, multiply } from "../elementwise/elementwise.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import { type Affine, normalise } from "./norm.ts";
import source from "./norm-gradient.wgsl";

const NORM_GRADIENT = reductionKernel("norm-gradient", source);

/** Adds to each of the gradients that is given. */
export function normGradient(
  gpu: Gpu,
  { x, by, eps }: { readonly x: Tensor; readonly by: Affine; readonly eps: number },
  dy: Tensor,
  gradients: Readonly<Partial<Record<"x" | "scale" | "shift" | "residual", Tensor | undefined>>>,
): void {
  const { x: dx, scale: dScale } = gradients;
  if (dx) {
    const args = { ...by, rows: x.rows, cols: x.cols, eps, centred: by.shift !== null, x, dy, dx };
    runReduction(gpu, NORM_GRADIENT, { items: x.rows, lanes: 64 }, args);
  }
  for (const added of [gradients.shift, gradients.residual]) if (added) addTo(gpu, added, dy);
  if (!dScale) return;
  gpu.scope(() => {
    const zeros = clear(gpu, gpu.empty(1, dy.cols));
    const normal = normalise(gpu, x, { scale: zeros, shift: by.shift && zeros, scaleBase: 1 }, eps);
    multiply(gpu, normal, { by: [dy], adds: true }, dScale);
  });
}
