// A diffusion transformer's tokens travel in chunks, which meet only in attention.

import { type SplitTensor, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";

/** `norm` is the weight of an RMS norm over each head. */
export interface ChunkAttention {
  add(k: Tensor, norm: Tensor | undefined, v: Tensor): void;
  attend(q: Tensor, norm: Tensor | undefined, into?: Tensor): Tensor;
}

/**
 * Calls `begin` for each chunk, which adds its keys, and then the functions that it returned, which attend.
 * angles: [the tokens of all chunks, headDim]
 */
export function aroundAttention(
  ops: Ops,
  { angles, eps }: { readonly angles: Tensor; readonly eps: number },
  { parts }: SplitTensor,
  begin: (x: Tensor, attention: ChunkAttention, chunk: number) => () => Tensor,
): SplitTensor {
  const joint = ops.jointAttention(angles.rows, parts[0]?.cols ?? 0, angles.cols);
  let passed = 0;
  const pending = parts.map((x, chunk) => {
    const first = passed;
    passed += x.rows;
    const rotation = { angles: sliceRows(angles, first, x.rows), pairs: "adjacent", eps } as const;
    const attention: ChunkAttention = {
      add: (k, norm, v) => joint.add(first, k, { ...rotation, norm }, v),
      attend: (q, norm, into) => joint.attend(q, { ...rotation, norm }, into),
    };
    return begin(x, attention, chunk);
  });
  return { parts: pending.map((finish) => ops.scope(finish)) };
}
