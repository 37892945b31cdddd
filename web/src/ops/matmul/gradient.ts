import type { Gpu } from "../../gpu/gpu.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import { addTimesWeights, timesLoraUp } from "../gemm/gemm.ts";
import type { LoraBranch } from "../shared/lora-branch.ts";
import type { Linear } from "./linear.ts";

/** Outputs of a layer, from `firstRow` of its matrix on. */
export interface Outputs {
  readonly values: Tensor;
  readonly firstRow: number;
}

/** Those of the outputs that come from these rows, if any do. */
export function outputsWithin({ values, firstRow }: Outputs, first: number, rows: number): Outputs | undefined {
  const [from, to] = [Math.max(firstRow, first), Math.min(firstRow + values.cols, first + rows)];
  return from < to ? { values: sliceCols(values, from - firstRow, to - from), firstRow: from } : undefined;
}

function addTimesMatrix(gpu: Gpu, outputs: Outputs, { parts, vec4s }: Matrix, out: Tensor, lora?: LoraBranch): void {
  for (const part of parts) {
    const own = outputsWithin(outputs, part.firstRow, part.rows);
    if (own) addTimesWeights(gpu, own.values, { part, vec4s, firstRow: own.firstRow, lora }, out);
  }
}

/** Adds to the gradient of a frozen layer's input, through its matrix and its adapters. */
export function linearGradient(gpu: Gpu, { matrix, lora }: Linear, dOutputs: Outputs, dx: Tensor): void {
  addTimesMatrix(gpu, dOutputs, matrix, dx, lora);
  if (!lora) return;
  for (const [section, start] of lora.starts.entries()) {
    const own = outputsWithin(dOutputs, start, (lora.starts[section + 1] ?? matrix.rows) - start);
    if (!own) continue;
    gpu.scope(() => {
      const values = timesLoraUp(gpu, own.values, lora, own.firstRow);
      addTimesMatrix(gpu, { values, firstRow: section * lora.rank }, lora.down, dx);
    });
  }
}
