export interface SchedulerConfig {
  readonly timesteps: number;
  /** How the even spacing is bent: by mu, in one of two ways, or by a fixed amount. */
  readonly shift: "exponential" | "linear" | number;
  readonly terminal: number | null;
}

/** Black Forest Labs' fit: lines in the picture's size for 10 and for 200 steps, and a line between them. */
function mu(imageTokens: number, steps: number): number {
  const many = 0.00016927 * imageTokens + 0.45666666;
  if (imageTokens > 4300) return many;
  const few = 8.73809524e-5 * imageTokens + 1.89833333;
  return many + ((many - few) / 190) * (steps - 200);
}

/** One of the levels that the scheduler has before it is given a number of steps. A shift by mu does not apply to them. */
export function trainingSigma({ timesteps, shift }: SchedulerConfig, draw: number): number {
  const even = Math.fround(1 - Math.floor(draw * timesteps) / timesteps);
  return typeof shift === "number" ? shifted(even, shift) : even;
}

function shifted(even: number, shift: number): number {
  const f = Math.fround;
  return f(f(f(shift) * even) / f(1 + f(f(shift - 1) * even)));
}

/** `steps + 1` noise levels, ending in 0. The timestep's sinusoid magnifies any rounding, so these are NumPy's. */
export function sigmas(config: SchedulerConfig, imageTokens: number, steps: number): number[] {
  const f = Math.fround;
  const { shift, terminal } = config;
  const levels = Array.from({ length: steps }, (_, i) => {
    const even = f(1 - i / steps);
    if (typeof shift === "number") return shifted(even, shift);
    const amount = f(shift === "linear" ? mu(imageTokens, steps) : Math.exp(mu(imageTokens, steps)));
    return f(amount / f(amount + f(f(1 / even) - 1)));
  });
  if (!terminal || steps === 1) return [...levels, 0];
  const stretch = f(f(1 - (levels.at(-1) as number)) / f(1 - terminal));
  return [...levels.map((level) => f(1 - f(f(1 - level) / stretch))), 0];
}
