import type { Gpu } from "../../gpu/gpu.ts";
import { rowBytes, runs, sliceCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import { gemm, type Operand, transposed } from "../gemm/gemm.ts";
import largest from "../shared/reduce-max.wgsl";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import type { Attention } from "./attention.ts";
import source from "./attention-gradient.wgsl";

const SOFTMAX_GRADIENT = reductionKernel("attention-gradient", largest, source);
const MAX_SCORE_BYTES = 32 * 2 ** 20;
/** Causal queries are taken in runs no longer than this, so that few scores are made only to be masked. */
const MAX_CAUSAL_QUERIES = 128;

type Operands<T> = Readonly<Record<"q" | "k" | "v", T>>;

/** Adds to each of the gradients that is given. The scores are made again, for a run of queries at a time. The keys must all be there, in order. */
export function attentionGradient(
  gpu: Gpu,
  { q, k, v }: Operands<Tensor>,
  { headDim, position, window = k.rows, scale = headDim ** -0.5 }: Attention,
  dy: Tensor,
  gradients: Operands<Tensor | undefined>,
): void {
  const [batch, productsPerRight] = [q.cols / headDim, q.cols / k.cols];
  const fitting = Math.min(MAX_SCORE_BYTES, gpu.tuning.partBytes) / (batch * rowBytes(k.rows));
  const queryRuns = runs(q.rows, position === undefined ? fitting : Math.min(fitting, MAX_CAUSAL_QUERIES));
  const byHead = (x: Tensor): Operand => ({ ...sliceCols(x, 0, headDim), step: headDim });
  const minBytes = batch * (queryRuns[0]?.count ?? 0) * rowBytes(k.rows);

  for (const { first, count } of queryRuns) {
    const firstLimit = position === undefined ? k.rows : position + first + 1;
    const keys = Math.min(k.rows, firstLimit + count - 1);
    const ofQueries = (x: Tensor) => byHead(sliceRows(x, first, count));
    const ofKeys = (x: Tensor) => byHead(sliceRows(x, 0, keys));
    const forEachHead = (): Operand => {
      const all = gpu.empty(batch * count, keys, { minBytes });
      return { ...sliceRows(all, 0, count), step: count * all.stride };
    };
    gpu.scope(() => {
      const [scores, dScores] = [forEachHead(), forEachHead()];
      gemm(gpu, ofQueries(q), transposed(ofKeys(k)), scores, { batch, productsPerRight, scale });
      gemm(gpu, ofQueries(dy), transposed(ofKeys(v)), dScores, { batch, productsPerRight });
      const args = { rows: batch * count, queries: count, keys, firstLimit, window, scores, gradients: dScores };
      runReduction(gpu, SOFTMAX_GRADIENT, { items: args.rows, lanes: 32 }, args);

      const toKeys = { batch, productsPerOutput: productsPerRight, adds: true };
      if (gradients.q)
        gemm(gpu, dScores, ofKeys(k), ofQueries(gradients.q), { batch, productsPerRight, scale, adds: true });
      if (gradients.k) gemm(gpu, transposed(dScores), ofQueries(q), ofKeys(gradients.k), { ...toKeys, scale });
      if (gradients.v) gemm(gpu, transposed(scores), ofQueries(dy), ofKeys(gradients.v), toKeys);
    });
  }
}
