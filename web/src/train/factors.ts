// The factors that are trained, on the host.
import type { Layers } from "../model/layers.ts";
import { TorchGenerator } from "../support/torch-random.ts";

/** One layer's update is `alpha / rank * up @ down`. */
export interface LayerFactors {
  readonly rank: number;
  readonly alpha: number;
  /** A, [rank, inputs] */
  readonly down: Float32Array;
  /** B, [outputs, rank] */
  readonly up: Float32Array;
}

/** By layer. */
export type Factors = ReadonlyMap<string, LayerFactors>;

export const countParameters = (factors: Factors): number =>
  [...factors.values()].reduce((sum, { down, up }) => sum + down.length + up.length, 0);

/** PEFT's: A is uniform within one over the root of its inputs, and B is zero. */
export function initialFactors(
  layers: Layers,
  { rank, alpha, seed }: { rank: number; alpha: number; seed: number },
): Factors {
  const generator = new TorchGenerator(seed);
  return new Map(
    [...layers].map(([name, { rows, cols }]) => {
      const down = Float32Array.from({ length: rank * cols }, () => (2 * generator.uniform() - 1) / Math.sqrt(cols));
      return [name, { rank, alpha, down, up: new Float32Array(rows * rank) }];
    }),
  );
}
