import type { Gpu } from "./gpu.ts";

/** Times calls of `work` in batches, each long enough that the wait for the GPU does not count. */
export async function stopwatch(gpu: Gpu, work: () => unknown, leastMilliseconds: number) {
  async function batch(calls: number): Promise<number> {
    const start = performance.now();
    for (let i = 0; i < calls; i++) gpu.scope(() => void work());
    await gpu.finish();
    return performance.now() - start;
  }
  await gpu.finish();
  // A wait takes 100 ms in Firefox, however little it is for.
  const least = Math.max(leastMilliseconds, 3 * Math.min(await batch(0), await batch(0)));
  let calls = 1;
  /** Milliseconds a call. */
  return async (): Promise<number> => {
    for (;;) {
      const elapsed = await batch(calls);
      if (elapsed >= least) return elapsed / calls;
      calls = Math.ceil(calls * Math.min(16, (1.5 * least) / elapsed));
    }
  };
}
