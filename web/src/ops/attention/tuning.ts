// How a device's attention is checked and chosen.
import { dot, sampleFloats } from "../../tuning/sample-values.ts";
import { readResult, type TrialSetup, type Tunable } from "../../tuning/tunable.ts";
import { avoidsBarriers } from "../shared/reduction.ts";
import { ATTENTION, type AttentionVariant, attention, DEFINITION } from "./attention.ts";

/** Causal attention of one head, for the last `queries` of `keys` tokens. */
export function attentionTrial(queries: number, keys: number, headDim: number): TrialSetup {
  return (gpu) => {
    const q = sampleFloats(queries * headDim, 1);
    const k = sampleFloats(keys * headDim, 2);
    const v = sampleFloats(keys * headDim, 3);
    const position = keys - queries;
    const operands = [
      gpu.upload(q, queries, headDim),
      gpu.upload(k, keys, headDim),
      gpu.upload(v, keys, headDim),
    ] as const;
    const rowOf = (values: Float32Array, row: number) => values.subarray(row * headDim, (row + 1) * headDim);

    function expectedRow(query: number): Float64Array {
      const weights = Float64Array.from({ length: position + query + 1 }, (_, key) =>
        Math.exp(dot(rowOf(q, query), rowOf(k, key)) / Math.sqrt(headDim)),
      );
      const total = weights.reduce((sum, weight) => sum + weight);
      return Float64Array.from({ length: headDim }, (_, i) =>
        weights.reduce((sum, weight, key) => sum + (weight / total) * (v[key * headDim + i] as number), 0),
      );
    }

    return {
      run: () => attention(gpu, ...operands, { headDim, position }),
      async error() {
        const result = await readResult(gpu, queries, headDim, (into) =>
          attention(gpu, ...operands, { headDim, position, into }),
        );
        const errors = Array.from({ length: queries }, (_, query) => {
          const expected = expectedRow(query);
          const difference = expected.map((value, i) => value - (result[query * headDim + i] as number));
          return Math.sqrt(dot(difference, difference) / dot(expected, expected));
        });
        return Math.max(...errors);
      },
    };
  };
}

/** More keys than one tile of either variant holds, and a partial tile of queries. */
const UNEVEN = attentionTrial(11, 70, 16);

export const attentionTuning: Tunable<AttentionVariant> = {
  ...ATTENTION,
  definition: DEFINITION,
  candidates: () => ["tiled", "registers"],
  // The reduction's race has already shown whether barriers pay here, so a check is enough.
  choose: (race, candidates) =>
    race.firstCorrect(UNEVEN, avoidsBarriers(race.gpu) ? candidates.toReversed() : candidates),
};
