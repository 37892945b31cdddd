import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Kernel, Launch, Variant } from "../../gpu/program.ts";
import { ceilDiv } from "../../gpu/tensor.ts";
import team from "./reduction.wgsl";

export const teamKernel = (name: string, ...sources: string[]): Kernel => ({ name, source: team + sources.join("") });

/** A software driver spreads whole workgroups over its cores, so they are small. */
const SOLO = { threads: 8, lanes: 1, subgroups: false };

export interface Teams {
  readonly tasks: number;
  /** Threads to a task, unless each works alone: a power of two, at most 64. */
  readonly lanes: number;
  readonly variant?: Variant;
}

export function planTeams(gpu: Gpu, kernel: Kernel, { tasks, lanes, variant }: Teams): Launch {
  const { teams } = gpu.tuning.kernels;
  const shape = teams === "solo" ? SOLO : { threads: 64, lanes, subgroups: teams === "subgroups" };
  return { kernel, variant: { ...variant, ...shape }, groups: ceilDiv(tasks * shape.lanes, shape.threads) };
}

export function runTeams(gpu: Gpu, kernel: Kernel, teams: Teams, args: Arguments): void {
  const { variant, groups } = planTeams(gpu, kernel, teams);
  gpu.run(kernel, variant, args, groups);
}
