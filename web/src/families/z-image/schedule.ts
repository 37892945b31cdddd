import { type SchedulerConfig, shiftedSigmas } from "../diffusion/scheduler.ts";

export interface ZImageSchedulerConfig extends SchedulerConfig {
  /** A line in the picture's tokens. */
  readonly mu: { readonly slope: number; readonly intercept: number };
}

/** `steps + 1` noise levels, ending in 0. They begin as `torch.linspace`'s in float32, which counts from both ends. */
export function sigmas(config: ZImageSchedulerConfig, imageTokens: number, steps: number): number[] {
  const f = Math.fround;
  const last = f(1 / steps);
  const stride = f(f(1 - last) / Math.max(1, steps - 1));
  const spaced = Array.from({ length: steps }, (_, i) =>
    f(i < Math.floor(steps / 2) ? 1 - stride * i : last + stride * (steps - 1 - i)),
  );
  return shiftedSigmas(config, spaced, config.mu.slope * imageTokens + config.mu.intercept);
}
