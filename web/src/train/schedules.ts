// The learning rate's schedules, as transformers has them.

/** Each gives a share of the full rate, from how much of the run after the warm-up is done. */
export const SCHEDULES = {
  cosine: (done: number) => (1 + Math.cos(Math.PI * done)) / 2,
  linear: (done: number) => 1 - done,
  constant: () => 1,
};

export interface Schedule {
  readonly schedule: keyof typeof SCHEDULES;
  readonly learningRate: number;
  readonly warmup: number;
  readonly steps: number;
}

/** `index` counts from 0, so the first step of a warm-up changes nothing. */
export function learningRateAt({ schedule, learningRate, warmup, steps }: Schedule, index: number): number {
  return learningRate * (index < warmup ? index / warmup : SCHEDULES[schedule]((index - warmup) / (steps - warmup)));
}
