import type { Gpu } from "../../gpu/gpu.ts";
import { rowBytes, runs, sliceCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { Rotation } from "../rope/rope.ts";
import { type Attention, attentionOutput, attentionType } from "./attention.ts";

/** The ops that it is made of, and that give it its gradient. */
export interface AttentionParts {
  rope(x: Tensor, rotation: Rotation, out: Tensor): Tensor;
  copy(x: Tensor, into: Tensor): Tensor;
  attention(q: Tensor, k: Tensor, v: Tensor, options: Attention): Tensor;
}

/** Attention over tokens that come in chunks. A head needs all its keys in one buffer, so they are split by heads. */
export function jointAttention(gpu: Gpu, ops: AttentionParts, tokens: number, width: number, headDim: number) {
  const type = attentionType(gpu);
  const groups = runs(width / headDim, gpu.tuning.partBytes / (tokens * rowBytes(headDim, type))).map(
    ({ first, count }) => ({
      headsOf: (x: Tensor) => sliceCols(x, first * headDim, count * headDim),
      keys: gpu.empty(tokens, count * headDim, { type }),
      values: gpu.empty(tokens, count * headDim, { type }),
    }),
  );
  return {
    add(firstToken: number, k: Tensor, rotation: Rotation, v: Tensor): void {
      for (const { headsOf, keys, values } of groups) {
        ops.rope(headsOf(k), rotation, sliceRows(keys, firstToken, k.rows));
        ops.copy(headsOf(v), sliceRows(values, firstToken, v.rows));
      }
    },
    /** Once every chunk has been added. */
    attend(q: Tensor, rotation: Rotation, into: Tensor = attentionOutput(gpu, q, type)): Tensor {
      const queries = ops.rope(q, rotation, gpu.empty(q.rows, q.cols, { type }));
      for (const { headsOf, keys, values } of groups) {
        ops.attention(headsOf(queries), keys, values, { headDim, into: headsOf(into) });
      }
      return into;
    },
  };
}
