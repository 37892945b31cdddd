// Cuts the transformer's tokens into chunks, which meet only in attention.

import { runs, type SplitTensor, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";

/** Tokens of one stream, few enough that a buffer holds whatever a block makes of them. */
export interface Chunk {
  readonly stream: "text" | "image";
  /** Their place among all tokens. */
  readonly first: number;
  readonly input: Tensor;
}

/** What every block shares. */
export interface Sequence {
  readonly chunks: readonly Chunk[];
  readonly width: number;
  readonly angles: Tensor;
}

/** The first input is the text. */
export function chunksOf(ops: Ops, widest: number, inputs: readonly Tensor[]): Chunk[] {
  let passed = 0;
  return inputs.flatMap((whole, i) => {
    const start = passed;
    passed += whole.rows;
    return runs(whole.rows, ops.rowsThatFit(widest)).map(({ first, count }) => ({
      stream: i === 0 ? "text" : "image",
      first: start + first,
      input: sliceRows(whole, first, count),
    }));
  });
}

/** Calls `begin` for each chunk, which adds its keys, and then the functions that it returned, which attend. */
export function aroundAttention(
  ops: Ops,
  c: { readonly head_dim: number; readonly eps: number },
  { chunks, width, angles }: Sequence,
  { parts }: SplitTensor,
  begin: (x: Tensor, stream: Chunk["stream"], attention: ChunkAttention) => () => Tensor,
): SplitTensor {
  const joint = ops.jointAttention(angles.rows, width, c.head_dim);
  const pending = chunks.map(({ stream, first, input }, i) => {
    const rotation = { angles: sliceRows(angles, first, input.rows), pairs: "adjacent", eps: c.eps } as const;
    return begin(parts[i] as Tensor, stream, {
      add: (k, norm, v) => joint.add(first, k, { ...rotation, norm }, v),
      attend: (q, norm, into) => joint.attend(q, { ...rotation, norm }, into),
    });
  });
  return { parts: pending.map((finish) => ops.scope(finish)) };
}

export interface ChunkAttention {
  add(k: Tensor, norm: Tensor, v: Tensor): void;
  attend(q: Tensor, norm: Tensor, into?: Tensor): Tensor;
}
