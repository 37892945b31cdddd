import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import { CAST_OUTPUT } from "../shared/cast-output.ts";
import type { FeatureMap, PixelTransform } from "../shared/feature-map.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import siluSource from "../shared/silu.wgsl";
import source from "./group-norm.wgsl";

const GROUP_NORM = reductionKernel("group-norm", siluSource, source, CAST_OUTPUT);
const CHUNK_PIXELS = 64;

export interface GroupNorm {
  readonly weight: Tensor;
  readonly bias: Tensor;
  readonly groups: number;
  readonly eps: number;
}

/** Measures the whole picture, and returns what normalises any of its lines. */
export function groupNorm(
  gpu: Gpu,
  { parts, width, height, channels }: FeatureMap,
  norm: GroupNorm,
  { silu = false } = {},
): PixelTransform {
  const { groups } = norm;
  const common = { ...norm, groupWidth: channels / groups, silu, x: null, stats: null, chunks: 0, firstChunk: 0 };
  const run = (stage: string, items: number, lanes: number, args: Arguments & { out: Tensor }) =>
    runReduction(
      gpu,
      GROUP_NORM,
      { items, lanes, defines: { stage, chunkPixels: CHUNK_PIXELS, outType: args.out.type } },
      { ...common, ...args },
    );
  const chunksIn = (x: Tensor) => ceilDiv(x.rows, CHUNK_PIXELS);

  const stats = gpu.empty(groups, 4);
  gpu.scope(() => {
    const all = parts.reduce((sum, x) => sum + chunksIn(x), 0);
    const ofChunks = gpu.empty(all * groups, 4);
    let firstChunk = 0;
    for (const x of parts) {
      const chunks = chunksIn(x);
      run("chunks", chunks * groups, 4, { x, pixels: x.rows, chunks, firstChunk, out: ofChunks });
      firstChunk += chunks;
    }
    run("groups", groups, 64, { pixels: width * height, chunks: all, stats: ofChunks, out: stats });
  });
  return (x, out) => run("result", x.rows * groups, 4, { x, pixels: x.rows, stats, out });
}
