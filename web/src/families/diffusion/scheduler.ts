// diffusers' FlowMatchEulerDiscreteScheduler.

import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Denoiser } from "../image-model.ts";

export interface SchedulerConfig {
  readonly timesteps: number;
  /** How the even spacing is bent: by mu, in one of two ways, or by a fixed amount. */
  readonly shift: "exponential" | "linear" | number;
  readonly terminal: number | null;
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

/** Bends evenly spaced noise levels, and adds a last 0. The timestep's sinusoid magnifies any rounding, so it is NumPy's. */
export function shiftedSigmas({ shift, terminal }: SchedulerConfig, spaced: readonly number[], mu: number): number[] {
  const f = Math.fround;
  const levels = spaced.map((even) => {
    if (typeof shift === "number") return shifted(even, shift);
    const amount = f(shift === "linear" ? mu : Math.exp(mu));
    return f(amount / f(amount + f(f(1 / even) - 1)));
  });
  if (!terminal || levels.length === 1) return [...levels, 0];
  const stretch = f(f(1 - (levels.at(-1) as number)) / f(1 - terminal));
  return [...levels.map((level) => f(1 - f(f(1 - level) / stretch))), 0];
}

interface Sampling<Prompt> {
  /** They stay in one buffer, so that every step has the same bind groups. */
  readonly latents: Tensor;
  readonly sigmas: readonly number[];
  readonly prompt: Prompt;
  /** With it, the velocity is `guidance` times the prompt's, and 1 - `guidance` times its own. */
  readonly negativePrompt: Prompt | undefined;
  readonly guidance: number;
  velocity(context: ForwardContext, prompt: Prompt, sigma: number): Promise<Tensor>;
}

export function eulerStep<Prompt>(sampling: Sampling<Prompt>): Denoiser["step"] {
  const { latents, sigmas, prompt, negativePrompt, guidance } = sampling;
  return async (context, index, estimate) => {
    const { ops } = context;
    const [sigma = 0, next = 0] = sigmas.slice(index);
    const towards = (text: Prompt) => ops.scopeAsync(() => sampling.velocity(context, text, sigma));
    await ops.scopeAsync(async () => {
      let flow = await towards(prompt);
      if (negativePrompt) flow = ops.weightedSum([flow, guidance], [await towards(negativePrompt), 1 - guidance]);
      if (estimate) ops.weightedSum([latents, 1], [flow, -sigma], estimate);
      ops.copy(ops.weightedSum([latents, 1], [flow, next - sigma]), latents);
    });
    await context.endBlock("scheduler", latents);
  };
}
