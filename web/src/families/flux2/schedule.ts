import { type SchedulerConfig, shiftedSigmas } from "../diffusion/scheduler.ts";

/** Black Forest Labs' fit: lines in the picture's size for 10 and for 200 steps, and a line between them. */
function mu(imageTokens: number, steps: number): number {
  const many = 0.00016927 * imageTokens + 0.45666666;
  if (imageTokens > 4300) return many;
  const few = 8.73809524e-5 * imageTokens + 1.89833333;
  return many + ((many - few) / 190) * (steps - 200);
}

/** `steps + 1` noise levels, ending in 0. */
export function sigmas(config: SchedulerConfig, imageTokens: number, steps: number): number[] {
  const spaced = Array.from({ length: steps }, (_, i) => Math.fround(1 - i / steps));
  return shiftedSigmas(config, spaced, mu(imageTokens, steps));
}
