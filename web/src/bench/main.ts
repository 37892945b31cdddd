// What `webpack-lora bench` calls, in a headless page or under Node.
import type { Precision } from "../api.ts";
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import { openGpu } from "../gpu/device.ts";
import { batchLength, stopwatch } from "../gpu/timing.ts";
import type { Tuning } from "../gpu/tuning.ts";
import { TUNABLE_OPS } from "../ops/tunables.ts";
import { precisionOf, withoutPrecision } from "../tuning/precision.ts";
import { openTunedGpu } from "../tuning/tune.ts";
import { measurePeaks } from "./peaks.ts";
import { WORK } from "./work.ts";

export { measureSite } from "./site.ts";

const BATCH_MILLISECONDS = 50;

export async function device({ precision }: { precision: Precision }) {
  const adapter = await findAdapter();
  const described = describeAdapter(adapter);
  const gpu = await openTunedGpu(adapter, TUNABLE_OPS, { precision });
  const peaks = await measurePeaks(gpu, described.software).finally(() => gpu.destroy());
  const { variants, submissionWork } = gpu.tuning;
  const { reduction, matmul = "", ...others } = variants;
  // These keys are those of `bench --json`, where "teams" is the reduction strategy.
  const shown = {
    teams: reduction,
    matmul: withoutPrecision(matmul),
    float16: precisionOf(matmul) === "float16",
    precision: precisionOf(matmul),
    ...others,
  };
  return { ...described, tuning: { variants, submissionWork }, shown, peaks };
}

interface Request {
  readonly name: keyof typeof WORK;
  readonly sizes: [number, number, number, number];
  readonly rounds: number;
  readonly tuning: Pick<Tuning, "variants" | "submissionWork">;
}

/** Milliseconds a call in each round, without an adapter and with one. They take turns, so that both meet any noise. */
export async function time({ name, sizes, rounds, tuning }: Request) {
  const gpu = await openGpu(await findAdapter(), tuning);
  try {
    const { run, adapted, operations, bytes } = WORK[name](gpu, ...sizes);
    const contestants = [];
    for (const work of adapted ? [run, adapted] : [run]) {
      gpu.scope(() => void work());
      const watch = stopwatch(gpu, work, await batchLength(gpu, BATCH_MILLISECONDS));
      contestants.push({ watch, times: [] as number[] });
    }
    for (let round = 0; round < rounds; round++) {
      for (const { watch, times } of round % 2 ? contestants.toReversed() : contestants) times.push(await watch());
    }
    return { operations, bytes, plain: contestants[0]?.times, adapted: contestants[1]?.times ?? [] };
  } finally {
    gpu.destroy();
  }
}
