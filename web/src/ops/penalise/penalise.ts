import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import source from "./penalise.wgsl";

const PENALISE = { name: "penalise", source, types: { tokens: "u32" } } as const;

/** transformers' repetition penalty, in place. logits: [1, words] */
export function penalise(gpu: Gpu, logits: Tensor, seen: ReadonlySet<number>, penalty: number): void {
  const ids = Uint32Array.from(seen).filter((id) => id < logits.cols);
  // It has room for every word, so that each step takes the same buffer.
  const tokens = gpu.empty(1, logits.cols, { type: "u32" });
  gpu.write(tokens.buffer, 0, ids);
  gpu.run(PENALISE, {}, { count: ids.length, penalty, tokens, logits }, ceilDiv(Math.max(ids.length, 1), 64));
}
