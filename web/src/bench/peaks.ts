// The most that a device can compute and read in a second, which its kernels are judged against.
import type { Gpu } from "../gpu/gpu.ts";
import { batchLength, stopwatch } from "../gpu/timing.ts";
import { fitToDevice } from "../ops/matmul/subgroup-matrices.ts";
import { precisionOf } from "../tuning/precision.ts";
import { sampleFloats } from "../tuning/sample-values.ts";
import arithmeticSource from "./peak-arithmetic.wgsl";
import memorySource from "./peak-memory.wgsl";

const ARITHMETIC = { name: "peak-arithmetic", source: arithmeticSource };
const MEMORY = { name: "peak-memory", source: memorySource };
/**
 * Four buffers of `mebibytes` are read. Together they must be far larger than a cache. A software driver runs a few
 * threads to their end before it starts the next few, so only a small workgroup of `readers` reads in order there.
 */
const SIZES = {
  software: { groups: 1024, mebibytes: 32, readers: 8 },
  hardware: { groups: 16384, mebibytes: 96, readers: 64 },
};
const ROUNDS = 16;
const BYTES_IN_A_WORKGROUP = 2 ** 15;
const BATCH_MILLISECONDS = 50;
const BATCHES = 3;

export interface Peaks {
  /** In float32. */
  readonly gflops: number;
  readonly gb_per_second: number;
  /** That of the instruction which the chosen matmul multiplies with. */
  readonly matmul_gflops: number;
}

/** Billions a second, at best. */
async function rate(gpu: Gpu, countInACall: number, call: () => void): Promise<number> {
  call();
  const watch = stopwatch(gpu, call, await batchLength(gpu, BATCH_MILLISECONDS));
  let milliseconds = Infinity;
  for (let i = 0; i < BATCHES; i++) milliseconds = Math.min(milliseconds, await watch());
  return countInACall / milliseconds / 1e6;
}

/** In the instruction that this variant of the matmul uses. */
export function arithmeticPeak(gpu: Gpu, groups: number, matmul: string): Promise<number> {
  const element = ({ float32: "f32", float16: "f16", int8: "i32" } as const)[precisionOf(matmul)];
  const onMatrices = matmul.startsWith("subgroup-matrix") && element !== "i32";
  const shape = onMatrices ? fitToDevice(gpu.tuning.capabilities, "subgroup-matrix-64", element) : undefined;
  // A workgroup is one subgroup of the widest kind. Were it split into narrower ones, this would count too little.
  const [threads, chains, unrolled] = shape ? [shape.widestSubgroup, 4, 4] : [64, 3, 32];
  const products = shape ? shape.M * shape.N * shape.K : threads * (element === "i32" ? 16 : 4);
  const operations = 2 * products * groups * ROUNDS * unrolled * chains;
  const defines = { ...shape, matrices: onMatrices, element, threads, chains, unrolled };
  const args = { rounds: ROUNDS, gain: 0.5, out: gpu.empty(groups, threads) };
  return rate(gpu, operations, () => gpu.run(ARITHMETIC, defines, args, groups, operations));
}

function memory(gpu: Gpu, mebibytes: number, threads: number): Promise<number> {
  const [groups, reads] = [(mebibytes * 2 ** 20) / BYTES_IN_A_WORKGROUP, BYTES_IN_A_WORKGROUP / (threads * 16)];
  const values = sampleFloats(mebibytes * 2 ** 18, 1);
  const sources = Array.from({ length: 4 }, () => gpu.upload(values, 1, values.length));
  const out = gpu.empty(groups, threads);
  return rate(gpu, sources.length * values.byteLength, () => {
    for (const x of sources) gpu.run(MEMORY, { threads }, { reads, x, out }, groups);
  });
}

export async function measurePeaks(gpu: Gpu, software: boolean): Promise<Peaks> {
  const { groups, mebibytes, readers } = SIZES[software ? "software" : "hardware"];
  const { matmul = "" } = gpu.tuning.variants;
  const gflops = await arithmeticPeak(gpu, groups, "float32");
  const isPlain = precisionOf(matmul) === "float32" && !matmul.startsWith("subgroup-matrix");
  const matmul_gflops = isPlain ? gflops : await arithmeticPeak(gpu, groups, matmul);
  return { gflops, gb_per_second: await memory(gpu, mebibytes, readers), matmul_gflops };
}
