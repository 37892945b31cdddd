// How a device's attention is checked and chosen.
import { precisionOf } from "../../tuning/precision.ts";
import { dot, evenlySpaced, sampleFloats, worstError } from "../../tuning/sample-values.ts";
import { chosenVariant, readResult, type TrialSetup, type Tunable } from "../../tuning/tunable.ts";
import { avoidsBarriers } from "../shared/reduction.ts";
import { copy } from "../weighted-sum/weighted-sum.ts";
import { ATTENTION, type AttentionVariant, attention, attentionCandidates, DEFINITION } from "./attention.ts";

const HEAD_DIM = 64;
/** The host checks one head of this many queries, evenly spaced, so that a large trial does not take it long. */
const MAX_CHECKED = 70;

/** Causal attention for the last `queries` of `keys` tokens, whose heads share their keys. */
function attentionTrial(queries: number, keys: number, heads: number): TrialSetup {
  return (gpu) => {
    const width = heads * HEAD_DIM;
    const q = sampleFloats(queries * width, 1);
    const k = sampleFloats(keys * HEAD_DIM, 2);
    const v = sampleFloats(keys * HEAD_DIM, 3);
    const options = { headDim: HEAD_DIM, position: keys - queries };
    const wide = [gpu.upload(q, queries, width), gpu.upload(k, keys, HEAD_DIM), gpu.upload(v, keys, HEAD_DIM)] as const;
    const narrow = gpu.tuning.capabilities.float16
      ? wide.map((x) => copy(gpu, x, gpu.empty(x.rows, x.cols, { type: "f16" })))
      : wide;
    const operands = () => (precisionOf(chosenVariant(gpu, ATTENTION)) === "float16" ? narrow : wide) as typeof wide;

    function expectedHead(query: number, start: number): Float64Array {
      const weights = Float64Array.from({ length: options.position + query + 1 }, (_, key) =>
        Math.exp(dot(q.subarray(start, start + HEAD_DIM), k, key * HEAD_DIM) / Math.sqrt(HEAD_DIM)),
      );
      const total = weights.reduce((sum, weight) => sum + weight);
      return Float64Array.from({ length: HEAD_DIM }, (_, i) =>
        weights.reduce((sum, weight, key) => sum + (weight / total) * (v[key * HEAD_DIM + i] as number), 0),
      );
    }
    const checked = evenlySpaced(queries, MAX_CHECKED).map((query, i) => {
      const start = query * width + (i % heads) * HEAD_DIM;
      return { start, expected: expectedHead(query, start) };
    });

    const out = gpu.empty(queries, width);
    return {
      run: () => attention(gpu, ...operands(), { ...options, into: out }),
      async error() {
        const result = await readResult(gpu, queries, width, (into) =>
          attention(gpu, ...operands(), { ...options, into }),
        );
        return worstError(result, checked);
      },
    };
  };
}

/** Every variant has whole tiles and partial ones at this size. */
const UNEVEN = attentionTrial(67, 70, 1);
const DECODING = attentionTrial(1, 70, 1);
const SIZES = [attentionTrial(128, 128, 2), attentionTrial(512, 512, 8), attentionTrial(1024, 1024, 32)];

export const attentionTuning: Tunable<AttentionVariant> = {
  ...ATTENTION,
  definition: DEFINITION,
  candidates: attentionCandidates,
  fallback: (variant) => variant.replace("64", "32") as AttentionVariant,
  async choose(race, candidates) {
    const selfSufficient = candidates.filter((variant) => variant === "registers" || variant === "tiles-32");
    // Where barriers lost the reduction's race, tiles in workgroup memory are only a last resort.
    if (avoidsBarriers(race.gpu)) return race.firstCorrect(UNEVEN, selfSufficient);
    const tiles = candidates.filter((variant) => variant !== "registers");
    const timed = await race.timeAtSuitableSize(SIZES, await race.check(DECODING, await race.check(UNEVEN, tiles)));
    return race.usable(timed).length ? race.fastest(timed) : race.firstCorrect(UNEVEN, selfSufficient);
  },
};
