import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Kernel, Launch, Variant } from "../../gpu/program.ts";
import { ceilDiv } from "../../gpu/tensor.ts";
import reductionSource from "./reduction.wgsl";

export const reductionKernel = (name: string, ...sources: string[]): Kernel => ({
  name,
  source: reductionSource + sources.join(""),
});

/** A software driver spreads whole workgroups over its cores, so they are small. */
const SINGLE_THREAD = { threads: 8, lanes: 1, subgroups: false };

export interface Reduction {
  readonly items: number;
  /** Threads to an item, unless the strategy is single-thread: a power of two, at most 64. */
  readonly lanes: number;
  readonly variant?: Variant;
}

export function planReduction(gpu: Gpu, kernel: Kernel, { items, lanes, variant }: Reduction): Launch {
  const { teams } = gpu.tuning.kernels;
  const shape = teams === "single-thread" ? SINGLE_THREAD : { threads: 64, lanes, subgroups: teams === "subgroups" };
  return { kernel, variant: { ...variant, ...shape }, groups: ceilDiv(items * shape.lanes, shape.threads) };
}

export function runReduction(gpu: Gpu, kernel: Kernel, teams: Reduction, args: Arguments): void {
  const { variant, groups } = planReduction(gpu, kernel, teams);
  gpu.run(kernel, variant, args, groups);
}
