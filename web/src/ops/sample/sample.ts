import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { usesFloat16 } from "../../tuning/precision.ts";
import { avoidsBarriers, loneWorkgroup } from "../shared/reduction.ts";
import source from "./sample.wgsl";

const SAMPLE = { name: "sample", source, types: { out: "u32" } } as const;

/** Stands for a token where a logit is not finite, or an activation was too large for float16. */
export const NO_TOKEN = 2 ** 32 - 1;

export interface Sampling {
  /** 0 takes the likeliest token. */
  readonly temperature: number;
  /** Tokens that tie with the last one kept are kept too. */
  readonly topK: number;
  readonly topP: number;
  /** Uniform in [0, 1). */
  readonly draw: number;
}

/** Writes a token's id to `out`. logits: [1, words] */
export function sample(gpu: Gpu, logits: Tensor, sampling: Sampling, out: Tensor): void {
  const defines = {
    greedy: sampling.temperature === 0,
    float16: usesFloat16(gpu.tuning),
    // A software driver has too few threads for their shortlists to hold the likeliest tokens.
    shortlisting: !avoidsBarriers(gpu),
    ...loneWorkgroup(gpu),
  };
  // Within these, dividing a logit by it stays in float32's range.
  const temperature = Math.min(Math.max(sampling.temperature, 1e-20), 1e20);
  const topK = Math.min(sampling.topK, logits.cols);
  gpu.run(SAMPLE, defines, { ...sampling, temperature, topK, words: logits.cols, logits, out }, 1);
}
