import { isFirefox } from "./firefox.ts";
import type { Gpu } from "./gpu.ts";

/** Its clock counts whole milliseconds, and its waits end a millisecond or two late. */
const LEAST_MILLISECONDS_IN_FIREFOX = 32;

async function timeBatch(gpu: Gpu, work: () => unknown, calls: number): Promise<number> {
  const start = performance.now();
  for (let i = 0; i < calls; i++) gpu.scope(() => void work());
  await gpu.finish();
  return performance.now() - start;
}

/** How long a batch must take for the wait for the GPU not to count. */
export async function batchLength(gpu: Gpu, minMilliseconds: number): Promise<number> {
  const wait = () => timeBatch(gpu, () => {}, 0);
  const least = Math.max(minMilliseconds, isFirefox() ? LEAST_MILLISECONDS_IN_FIREFOX : 0);
  await gpu.finish();
  return Math.max(least, 3 * Math.min(await wait(), await wait()));
}

/** Gives the milliseconds that a call of `work` takes, each time from a new batch. The GPU must be idle. */
export function stopwatch(gpu: Gpu, work: () => unknown, batchMilliseconds: number): () => Promise<number> {
  let calls = 1;
  return async () => {
    for (;;) {
      const elapsed = await timeBatch(gpu, work, calls);
      if (elapsed >= batchMilliseconds) return elapsed / calls;
      calls = Math.ceil(calls * Math.min(16, (1.5 * batchMilliseconds) / elapsed));
    }
  };
}
