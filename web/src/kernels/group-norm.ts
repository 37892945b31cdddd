import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../gpu/tensor.ts";
import source from "./group-norm.wgsl";
import siluSource from "./silu.wgsl";
import { runTeams, teamKernel } from "./team.ts";

const GROUP_NORM = teamKernel("group-norm", siluSource, source);
const CHUNK_PIXELS = 64;

export interface GroupNorm {
  readonly weight: Tensor;
  readonly bias: Tensor;
  readonly groups: number;
  readonly eps: number;
}

/** x: [pixels, channels] */
export function groupNorm<T extends Tensor>(gpu: Gpu, x: T, norm: GroupNorm, { silu = false } = {}): T {
  const { groups } = norm;
  const chunks = ceilDiv(x.rows, CHUNK_PIXELS);
  const common = { ...norm, x, pixels: x.rows, groupWidth: x.cols / groups, chunks, silu };
  const run = (stage: string, tasks: number, lanes: number, stats: Tensor | null, out: Tensor) => {
    const variant = { stage, chunkPixels: CHUNK_PIXELS };
    runTeams(gpu, GROUP_NORM, { tasks, lanes, variant }, { ...common, stats, out });
    return out;
  };
  const out = gpu.scope(() => {
    const ofChunks = run("chunks", chunks * groups, 4, null, gpu.empty(1, chunks * groups * 2));
    const ofGroups = run("groups", groups, 64, ofChunks, gpu.empty(1, groups * 2));
    return run("result", x.rows * groups, 4, ofGroups, gpu.empty(x.rows, x.cols));
  });
  return { ...x, ...out };
}
