// Folds a timestep's modulation into a norm's weight, so that it costs nothing for each token.
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import source from "./modulate.wgsl";

const MODULATE = { name: "modulate", source };

export interface Modulation {
  /** [1, width] */
  readonly by: Tensor;
  /** A scale multiplies by 1 + by, and a gate by tanh(by). */
  readonly as: "scale" | "gate";
}

function run(gpu: Gpu, weight: Tensor, { by, as }: Modulation, dy: Tensor | null, out: Tensor): Tensor {
  const args = { cols: by.cols, gate: as === "gate", backward: dy !== null, weight, by, dy, out };
  gpu.run(MODULATE, {}, args, ceilDiv(by.cols, 64));
  return out;
}

export const modulate = (gpu: Gpu, weight: Tensor, modulation: Modulation): Tensor =>
  run(gpu, weight, modulation, null, gpu.empty(1, weight.cols));

/** Adds to the modulation's gradient. The weight is never trained. */
export function modulateGradient(gpu: Gpu, weight: Tensor, modulation: Modulation, dy: Tensor, into: Tensor): void {
  run(gpu, weight, modulation, dy, into);
}
