import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { loneWorkgroup } from "../shared/reduction.ts";
import source from "./suppress.wgsl";

const SUPPRESS = { name: "suppress", source, types: { suppressed: "u32", recent: "u32" } } as const;

/** The tokens that the rules of transformers' `WhisperTimeStampLogitsProcessor` speak of. */
export interface TimestampTokens {
  /** All from this one on are timestamps. */
  readonly firstTimestamp: number;
  /** The latest that a reply may begin with. */
  readonly latestOpening: number;
  readonly endOfText: number;
}

export interface Suppression {
  /** From `uploadTokenSet`. */
  readonly suppressed: Tensor;
  readonly timestamps?: TimestampTokens | undefined;
  /** The reply so far is these, and then `recent`, which is still on the GPU. */
  readonly earlier: readonly number[];
  readonly recent: Tensor;
}

/** Makes the tokens that may not come next impossible, in place. logits: [1, words] */
export function suppress(gpu: Gpu, logits: Tensor, { suppressed, timestamps, earlier, recent }: Suppression): void {
  const tokens = timestamps ?? { firstTimestamp: logits.cols, latestOpening: 0, endOfText: 0 };
  const reply = {
    length: earlier.length,
    last: earlier.at(-1) ?? 0,
    beforeLast: earlier.at(-2) ?? 0,
    lastTimestamp: earlier.findLast((token) => token >= tokens.firstTimestamp) ?? 0,
  };
  const args = { ...tokens, ...reply, words: logits.cols, recentCount: recent.cols, suppressed, recent, logits };
  gpu.run(SUPPRESS, loneWorkgroup(gpu), args, 1);
}
