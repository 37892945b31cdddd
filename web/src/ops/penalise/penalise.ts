import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import biasSource from "./bias.wgsl";
import source from "./penalise.wgsl";

const PENALISE = { name: "penalise", source, types: { earlier: "u32", recent: "u32" } } as const;
const BIAS = { ...PENALISE, name: "bias", source: biasSource };

/** A bit for each of `words` tokens, set for those that are listed. */
export function uploadTokenSet(gpu: Gpu, tokens: Iterable<number>, words: number): Tensor {
  const bits = new Uint32Array(ceilDiv(words, 32));
  for (const id of tokens) if (id < words) bits[id >> 5] = (bits[id >> 5] as number) | (1 << id);
  const set = gpu.empty(1, bits.length, { type: "u32" });
  gpu.write(set.buffer, 0, bits);
  return set;
}

/** transformers' repetition penalty, in place, for the tokens of a set and those of a row. logits: [1, words] */
export function penalise(gpu: Gpu, logits: Tensor, seen: { earlier: Tensor; recent: Tensor }, penalty: number): void {
  const args = { ...seen, recentCount: seen.recent.cols, words: logits.cols, penalty, logits };
  gpu.run(PENALISE, {}, args, ceilDiv(logits.cols, 64));
}

/** Adds `bias` in place, and takes OpenAI's penalties off the `recent` tokens. The bias has those of the `earlier` ones. */
export function addBias(
  gpu: Gpu,
  logits: Tensor,
  given: { bias: Tensor; earlier: Tensor; recent: Tensor },
  penalties: { frequency: number; presence: number },
): void {
  const args = { ...given, ...penalties, recentCount: given.recent.cols, words: logits.cols, logits };
  gpu.run(BIAS, {}, args, ceilDiv(logits.cols, 64));
}
