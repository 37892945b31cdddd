// Times a read-back from an idle GPU, which is the least that each token of a constrained reply costs.
import { findAdapter } from "../src/gpu/adapter.ts";
import { openGpu } from "../src/gpu/device.ts";

const READS = 100;

async function meanMilliseconds(): Promise<number> {
  const gpu = await openGpu(await findAdapter());
  const tensor = gpu.upload(new Float32Array(4), 1, 4);
  await gpu.read(tensor);
  const start = performance.now();
  for (let i = 0; i < READS; i++) await gpu.read(tensor);
  const elapsed = performance.now() - start;
  gpu.destroy();
  return elapsed / READS;
}

export async function readBacks() {
  const usual = await meanMilliseconds();
  Object.defineProperty(navigator, "userAgent", { value: "Another browser" });
  return { usual, unprompted: await meanMilliseconds() };
}
