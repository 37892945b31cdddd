// Gates the heads that attention or the delta rule gives. x: [tokens, heads * headDim], in float32
import type { Gpu } from "../../gpu/gpu.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { RmsNorm } from "../norm/norm.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import source from "./head-gate.wgsl";

const HEAD_GATE = reductionKernel("head-gate", source);

function gateHeads(gpu: Gpu, x: Tensor, gate: Tensor, headDim: number, gateStep: number, norm?: RmsNorm): Tensor {
  const [heads, out] = [x.cols / headDim, gpu.empty(x.rows, x.cols)];
  const normed = { normed: norm !== undefined, weight: norm?.weight ?? null, eps: norm?.eps ?? 0 };
  const args = { rows: x.rows, heads, headDim, gateStep, ...normed, x, gate, out };
  runReduction(gpu, HEAD_GATE, { items: x.rows * heads, lanes: 16 }, args);
  return out;
}

/** x * sigmoid(gate), where each head's gate follows its query in `gatedQueries`. */
export const sigmoidGate = (gpu: Gpu, x: Tensor, gatedQueries: Tensor, headDim: number): Tensor =>
  gateHeads(gpu, x, sliceCols(gatedQueries, headDim, gatedQueries.cols - headDim), headDim, 2 * headDim);

/** The RMS norm of each head, times silu(gate). */
export const gatedNorm = (gpu: Gpu, x: Tensor, gate: Tensor, norm: RmsNorm): Tensor =>
  gateHeads(gpu, x, gate, norm.weight.cols, norm.weight.cols, norm);
