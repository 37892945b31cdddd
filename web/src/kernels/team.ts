import type { Arguments } from "../gpu/commands.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { Kernel, Variant } from "../gpu/program.ts";
import { ceilDiv } from "../gpu/tensor.ts";
import team from "./team.wgsl";

export const teamKernel = (name: string, ...sources: string[]): Kernel => ({ name, source: team + sources.join("") });

export interface Teams {
  readonly tasks: number;
  /** Threads to a task on a GPU: a power of two, at most 64. A software driver always has one. */
  readonly lanes: number;
  readonly variant?: Variant;
  readonly work?: number;
}

export function runTeams(gpu: Gpu, kernel: Kernel, teams: Teams, args: Arguments): void {
  const lanes = gpu.tuning.kernels === "software" ? 1 : teams.lanes;
  gpu.run(kernel, { ...teams.variant, lanes }, args, ceilDiv(teams.tasks * lanes, 64), teams.work);
}
