import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Defines, Kernel, Launch } from "../../gpu/program.ts";
import { ceilDiv } from "../../gpu/tensor.ts";
import { chosenVariant, type VariantSet } from "../../tuning/tunable.ts";
import reductionSource from "./reduction.wgsl";

/**
 * How threads share a sum, in norms and in decoding: through workgroup memory, through subgroup shuffles, or not at
 * all. The last suits a software driver, on which barriers are slow.
 */
export type ReductionStrategy = "workgroup" | "subgroup" | "single-thread";
export const REDUCTION: VariantSet<ReductionStrategy> = { name: "reduction", portable: "single-thread" };

export const avoidsBarriers = (gpu: Gpu): boolean => chosenVariant(gpu, REDUCTION) === "single-thread";

export const reductionKernel = (name: string, ...sources: string[]): Kernel => ({
  name,
  op: REDUCTION.name,
  source: reductionSource + sources.join(""),
});

/** A software driver spreads whole workgroups over its cores, so they are small. */
const SINGLE_THREAD = { threads: 8, lanes: 1, subgroups: false };

/** For a kernel that is one workgroup. On a GPU that cannot hide the wait for a load, so each thread starts several together. */
export const loneWorkgroup = (gpu: Gpu) =>
  avoidsBarriers(gpu) ? { threads: 8, loads: 1 } : { threads: 256, loads: 16 };

export interface Reduction {
  readonly items: number;
  /** Threads to an item, unless the strategy is single-thread: a power of two, at most 64. */
  readonly lanes: number;
  readonly defines?: Defines;
}

export function planReduction(gpu: Gpu, kernel: Kernel, { items, lanes, defines }: Reduction): Launch {
  const subgroups = chosenVariant(gpu, REDUCTION) === "subgroup";
  const shape = avoidsBarriers(gpu) ? SINGLE_THREAD : { threads: 64, lanes, subgroups };
  // Decoding comes here for most dispatches, and merging by spreads is slow in Node 20.
  return { kernel, defines: Object.assign({}, defines, shape), groups: ceilDiv(items * shape.lanes, shape.threads) };
}

export function runReduction(gpu: Gpu, kernel: Kernel, reduction: Reduction, args: Arguments): void {
  const { defines, groups } = planReduction(gpu, kernel, reduction);
  gpu.run(kernel, defines, args, groups);
}
