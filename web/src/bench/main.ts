// What `webpack-lora bench` calls, in a headless page or under Node.
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import { batchLength, stopwatch } from "../gpu/timing.ts";
import type { Kernels } from "../gpu/tuning.ts";
import { openTunedGpu } from "../tuning/tune.ts";
import { WORK } from "./work.ts";

const BATCH_MILLISECONDS = 50;

export async function device() {
  const adapter = await findAdapter();
  const described = describeAdapter(adapter);
  const gpu = await openTunedGpu(adapter);
  gpu.destroy();
  return { ...described, kernels: gpu.tuning.kernels };
}

interface Request {
  readonly name: keyof typeof WORK;
  readonly sizes: [number, number, number, number];
  readonly rounds: number;
  readonly kernels: Kernels;
}

/** Milliseconds a call in each round, without an adapter and with one. They take turns, so that both meet any noise. */
export async function time({ name, sizes, rounds, kernels }: Request) {
  const gpu = await openTunedGpu(await findAdapter(), { kernels });
  try {
    const { run, adapted, operations, bytes } = WORK[name](gpu, ...sizes);
    const sides = [];
    for (const work of adapted ? [run, adapted] : [run]) {
      gpu.scope(() => void work());
      const watch = stopwatch(gpu, work, await batchLength(gpu, BATCH_MILLISECONDS));
      sides.push({ watch, times: [] as number[] });
    }
    for (let round = 0; round < rounds; round++) {
      for (const { watch, times } of round % 2 ? sides.toReversed() : sides) times.push(await watch());
    }
    return { operations, bytes, plain: sides[0]?.times, adapted: sides[1]?.times ?? [] };
  } finally {
    gpu.destroy();
  }
}
