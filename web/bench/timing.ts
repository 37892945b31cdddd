/** Milliseconds a call: the median of five batches, each long enough that waiting for the GPU does not count. */
export async function medianTime(work: () => unknown, finish: () => Promise<unknown>): Promise<number> {
  async function batch(calls: number): Promise<number> {
    const start = performance.now();
    for (let i = 0; i < calls; i++) await work();
    await finish();
    return (performance.now() - start) / calls;
  }
  await batch(1);
  let calls = 1;
  while (calls * (await batch(calls)) < 100) calls *= 4;
  const times: number[] = [];
  for (let i = 0; i < 5; i++) times.push(await batch(calls));
  return times.sort((a, b) => a - b)[2] as number;
}
