// A matmul with an adapter, on made-up values, whose result the host can check.
import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { uploadMatrix } from "../../schemes/matrix.ts";
import { type Factors, setStrengths, uploadLoraBranch } from "../shared/lora-branch.ts";
import { linear } from "./linear.ts";

export type Shape = readonly [rows: number, outputs: number, inputs: number];

export interface Trial {
  run(): Tensor;
  /** The worst row's, as a share of its length. */
  error(): Promise<number>;
}

const RANK = 16;
/** Activations reach this in real models, and float16 ends at 65,504. */
const OUTLIER = 3e5;

/** Values from -127 to 127 that do not repeat along any row or column. */
export function sampleInt8s(count: number, seed: number): Int8Array {
  const steps = new Int8Array(count);
  for (let i = 0, state = seed; i < count; i++) {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    steps[i] = Math.max(state >> 24, -127);
  }
  return steps;
}

export const sampleFloats = (count: number, seed: number): Float32Array =>
  new Float32Array(sampleInt8s(count, seed)).map((step) => step / 127);

export const sampleFactors = (rank: number, outputs: number, inputs: number): Factors => ({
  rank,
  down: sampleInt8s(rank * inputs, 1),
  downScales: new Float32Array(rank).fill(2 ** -7),
  up: sampleInt8s(outputs * rank, 2),
  upScales: new Float32Array(outputs).fill(2 ** -2),
});

function dot(a: ArrayLike<number>, b: ArrayLike<number>, from = 0): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] as number) * (b[from + i] as number);
  return sum;
}

/** Adds the matrix's rows to `sum`, each times its share. */
function addRows(sum: Float64Array, matrix: Int8Array, shares: Float64Array): Float64Array {
  shares.forEach((share, row) => {
    for (let i = 0; i < sum.length; i++) sum[i] = (sum[i] as number) + share * (matrix[row * sum.length + i] as number);
  });
  return sum;
}

export async function withTrial<T>(gpu: Gpu, [rows, outputs, inputs]: Shape, use: (trial: Trial) => Promise<T>) {
  const [x, values, factors] = [
    sampleFloats(rows * inputs, 3),
    sampleInt8s(outputs * inputs, 4),
    sampleFactors(RANK, outputs, inputs),
  ];
  if (rows > 1) x[0] = OUTLIER;
  // Freivalds' check: a signed sum of each row of the result costs the host one vector's product, and covers it all.
  const signs = Float64Array.from(sampleInt8s(outputs, 5), (step) => (step < 0 ? -1 : 1));
  const ranks = addRows(new Float64Array(RANK), factors.up, signs).map((share) => share * 2 ** -9);
  const folded = addRows(addRows(new Float64Array(inputs), values, signs), factors.down, ranks);

  const [layer, buffers] = gpu.owning(() => ({
    matrix: uploadMatrix(gpu, { values, rows: outputs, cols: inputs }),
    lora: uploadLoraBranch(gpu, [factors], outputs, inputs),
  }));
  try {
    setStrengths(gpu, layer.lora, [factors], [1]);
    return await gpu.scopeAsync(() => {
      const input = gpu.upload(x, rows, inputs);
      const run = () => linear(gpu, input, layer);
      const error = async () => {
        const result = await gpu.scopeAsync(() => {
          // Or a variant that wrote nothing would pass with the last one's result.
          const into = gpu.upload(new Float32Array(rows * outputs), rows, outputs);
          return gpu.read(linear(gpu, input, layer, { into }));
        });
        const errors = Array.from({ length: rows }, (_, row) => {
          const line = result.subarray(row * outputs, (row + 1) * outputs);
          return Math.abs(dot(signs, line) - dot(folded, x, row * inputs)) / Math.sqrt(dot(line, line));
        });
        return Math.max(...errors);
      };
      return use({ run, error });
    });
  } finally {
    gpu.destroyBuffers(buffers);
    gpu.releaseIdle();
    gpu.releaseReadBack();
  }
}
