// Cuts the transformer's tokens into chunks, which meet only in attention.

import { runs, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";

/** Tokens of one stream, few enough that a buffer holds whatever a block makes of them. */
export interface Chunk {
  readonly stream: "text" | "image";
  readonly input: Tensor;
}

/** The first input is the text. */
export function chunksOf(ops: Ops, widest: number, inputs: readonly Tensor[]): Chunk[] {
  return inputs.flatMap((whole, i) =>
    runs(whole.rows, ops.rowsThatFit(widest)).map(({ first, count }) => ({
      stream: i === 0 ? "text" : "image",
      input: sliceRows(whole, first, count),
    })),
  );
}
