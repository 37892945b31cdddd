// A matmul with an adapter, on made-up values, whose result the host can check.

import { INT8 } from "../../schemes/int8.ts";
import { uploadMatrix } from "../../schemes/matrix.ts";
import { dot, sampleFloats, sampleInt8s } from "../../tuning/sample-values.ts";
import { readResult, type TrialSetup } from "../../tuning/tunable.ts";
import { type Factors, setStrengths, uploadLoraBranch } from "../shared/lora-branch.ts";
import { linear } from "./linear.ts";

const RANK = 16;
/** Activations reach this in real models, and float16 ends at 65,504. */
const OUTLIER = 3e5;

export const sampleFactors = (rank: number, outputs: number, inputs: number): Factors => ({
  rank,
  down: sampleInt8s(rank * inputs, 1),
  downScales: new Float32Array(rank).fill(2 ** -7),
  up: sampleInt8s(outputs * rank, 2),
  upScales: new Float32Array(outputs).fill(2 ** -2),
});

/** Each block of 32 is whole steps of its first and largest value, so that rounding to int8 hides no fault. */
function roundedInputs(rows: number, inputs: number): Float32Array {
  return sampleFloats(rows * inputs, 3).map((value, i) => {
    const [row, col] = [Math.floor(i / inputs), i % inputs];
    return (col % 32 ? value : 1) * (1 + ((row + (col >> 5)) % 3));
  });
}

/** Adds the matrix's rows to `sum`, each times its share. */
function addRows(sum: Float64Array, matrix: Int8Array, shares: Float64Array): Float64Array {
  shares.forEach((share, row) => {
    for (let i = 0; i < sum.length; i++) sum[i] = (sum[i] as number) + share * (matrix[row * sum.length + i] as number);
  });
  return sum;
}

export function matmulTrial(rows: number, outputs: number, inputs: number): TrialSetup {
  return (gpu, temporary) => {
    const x = roundedInputs(rows, inputs);
    const values = sampleInt8s(outputs * inputs, 4);
    const factors = sampleFactors(RANK, outputs, inputs);
    if (rows > 1) x[0] = OUTLIER;
    // Freivalds' check: a signed sum of each row of the result costs the host one vector's product, and covers it all.
    const signs = Float64Array.from(sampleInt8s(outputs, 5), (value) => (value < 0 ? -1 : 1));
    const ranks = addRows(new Float64Array(RANK), factors.up, signs).map((share) => share * 2 ** -9);
    const folded = addRows(addRows(new Float64Array(inputs), values, signs), factors.down, ranks);

    const sections = [{ rows: outputs, adapters: [factors] }];
    const layer = temporary(() => ({
      matrix: uploadMatrix(gpu, { scheme: INT8, planes: [values], rows: outputs, cols: inputs }),
      lora: uploadLoraBranch(gpu, sections, inputs),
    }));
    setStrengths(gpu, layer.lora, sections, [[1]]);
    const input = gpu.upload(x, rows, inputs);
    return {
      work: 2 * rows * outputs * inputs,
      run: () => linear(gpu, input, layer),
      async error() {
        const result = await readResult(gpu, rows, outputs, (into) => linear(gpu, input, layer, { into }));
        const errors = Array.from({ length: rows }, (_, row) => {
          const line = result.subarray(row * outputs, (row + 1) * outputs);
          return Math.abs(dot(signs, line) - dot(folded, x, row * inputs)) / Math.sqrt(dot(line, line));
        });
        return Math.max(...errors);
      },
    };
  };
}
