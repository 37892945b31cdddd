import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import largest from "../shared/reduce-max.wgsl";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import source from "./cross-entropy.wgsl";

const CROSS_ENTROPY = { ...reductionKernel("cross-entropy", largest, source), types: { labels: "u32" } } as const;

/**
 * Writes each row's loss, and replaces the logits with the gradient of `weight` times the sum of the losses.
 * labels, losses: [1, the logits' rows]
 */
export function crossEntropy(gpu: Gpu, logits: Tensor, labels: Tensor, weight: number, losses: Tensor): void {
  const args = { rows: logits.rows, cols: logits.cols, weight, logits, labels, losses };
  runReduction(gpu, CROSS_ENTROPY, { items: logits.rows, lanes: 64 }, args);
}
