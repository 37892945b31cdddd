// The losses that tasks train with. Each gives the pass its gradient, and returns a function that reads its value.
import type { Gpu } from "../gpu/gpu.ts";
import { rowBytes, runs, sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import type { Block } from "../model/weights.ts";
import { crossEntropy } from "../ops/cross-entropy/cross-entropy.ts";
import { addTo, clear } from "../ops/elementwise/elementwise.ts";
import type { Linear } from "../ops/ops.ts";
import { sumOfSquares } from "../ops/sum-of-squares/sum-of-squares.ts";
import { weightedSum } from "../ops/weighted-sum/weighted-sum.ts";
import type { TrainingPass } from "./pass.ts";

/** The logits of 512 tokens would take 300 MB in Qwen. */
const MAX_LOGIT_BYTES = 32 * 2 ** 20;

/** The layer that gives the logits, once they are multiplied by `scale`. */
export type Head = Block<Linear> & { readonly scale?: number | undefined };

interface Prediction {
  /** [tokens, width] */
  readonly states: Tensor;
  /** The token that follows each state. */
  readonly labels: readonly number[];
  /** The rows that count. */
  readonly spans: readonly { readonly first: number; readonly count: number }[];
  readonly scale: number;
}

/** The sum of the cross-entropies, times `scale`. The logits exist only for a few tokens at a time. */
export async function nextTokenLoss(gpu: Gpu, pass: TrainingPass, block: Head, given: Prediction) {
  const { states, scale } = given;
  const [losses, labels] = [clear(gpu, gpu.empty(1, states.rows)), gpu.empty(1, states.rows, { type: "u32" })];
  gpu.write(labels.buffer, 0, Uint32Array.from(given.labels));
  // Each piece goes backwards at once, so the head need not be held.
  const head = await block.weights(undefined);
  const unknown = given.labels.find((label) => label >= head.matrix.rows);
  if (unknown !== undefined) throw new Error(`Token ${unknown} is not among the model's ${head.matrix.rows} outputs.`);
  const room = Math.min(MAX_LOGIT_BYTES, gpu.tuning.partBytes, gpu.memory.budget / 8);
  for (const span of given.spans) {
    for (const { first, count } of runs(span.count, room / rowBytes(head.matrix.rows))) {
      const own = (row: Tensor) => sliceCols(row, span.first + first, count);
      await pass.lossPiece(
        () => pass.ops.linear(sliceRows(states, span.first + first, count), head, { scale: block.scale }),
        (logits) => {
          crossEntropy(gpu, logits, own(labels), scale, own(losses));
          return logits;
        },
      );
    }
  }
  return async () => scale * (await gpu.read(losses)).reduce((sum, loss) => sum + loss, 0);
}

/** The mean of the squared differences, times `scale`. */
export function squaredErrorLoss(gpu: Gpu, pass: TrainingPass, predicted: Tensor, target: Tensor, scale: number) {
  const share = scale / (target.rows * target.cols);
  const [difference, gradient] = [weightedSum(gpu, [predicted, 1], [target, -1]), pass.gradientOf(predicted)];
  if (gradient) addTo(gpu, gradient, difference, 2 * share);
  return async () => share * (await sumOfSquares(gpu, [difference]));
}
