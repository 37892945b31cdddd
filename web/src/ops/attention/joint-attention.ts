import type { Gpu } from "../../gpu/gpu.ts";
import { rowBytes, runs, sliceCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import { copy } from "../blend/blend.ts";
import { type Rotation, rope } from "../rope/rope.ts";
import { attention, attentionOutput, attentionType } from "./attention.ts";

/** Attention over tokens that come in chunks. A head needs all its keys in one buffer, so they are split by heads. */
export function jointAttention(gpu: Gpu, tokens: number, width: number, headDim: number) {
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
        rope(gpu, headsOf(k), rotation, sliceRows(keys, firstToken, k.rows));
        copy(gpu, headsOf(v), sliceRows(values, firstToken, v.rows));
      }
    },
    /** Once every chunk has been added. */
    attend(q: Tensor, rotation: Rotation, into: Tensor = attentionOutput(gpu, q, type)): Tensor {
      const queries = rope(gpu, q, rotation, gpu.empty(q.rows, q.cols, { type }));
      for (const { headsOf, keys, values } of groups) {
        attention(gpu, headsOf(queries), keys, values, { headDim, into: headsOf(into) });
      }
      return into;
    },
  };
}
