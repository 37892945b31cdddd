// How a device's reduction strategy and its matmul are chosen.
import type { Race, Timed } from "../../tuning/race.ts";
import type { Tunable } from "../../tuning/tunable.ts";
import { avoidsBarriers, REDUCTION, type ReductionStrategy } from "../shared/reduction.ts";
import { matmulTrial } from "./trial.ts";
import { DEFINITIONS, isFloat16, isTiled, MATMUL, type MatmulVariant } from "./variants.ts";

/** Every variant has whole tiles and partial ones at this size. */
const UNEVEN = matmulTrial(131, 133, 68);
const SMALLER = [matmulTrial(64, 128, 512), matmulTrial(256, 512, 1024)];
/** A GPU needs this size to be kept busy, and a slow device would take too long over it. */
const LARGEST = matmulTrial(1024, 2048, 1024);
const LONG_ENOUGH_MILLISECONDS = 2;
const LARGEST_FLOAT16_ERROR = 1e-2;

/** A matrix-vector product decides, since it is the reduction that takes the most time. */
export const reductionTuning: Tunable<ReductionStrategy> = {
  ...REDUCTION,
  definition: DEFINITIONS.vector,
  // On a fast GPU each may take only as long as the host needs to issue it, so single-thread must not win a tie.
  candidates: (features) => ["workgroup", ...(features.has("subgroups") ? ["subgroup" as const] : []), "single-thread"],
  choose: async (race, candidates) => race.fastest(await race.time(matmulTrial(1, 512, 1024), candidates)),
};

/** Times the candidates at the first size at which a call takes long enough to measure. */
async function timeMatmuls(race: Race<MatmulVariant>, candidates: MatmulVariant[]): Promise<Timed<MatmulVariant>[]> {
  let correct = await race.check(UNEVEN, candidates);
  for (const trial of SMALLER) {
    const [first] = await race.time(trial, correct.slice(0, 1));
    if (!first) correct = correct.slice(1);
    else if (first.milliseconds >= LONG_ENOUGH_MILLISECONDS) return race.time(trial, correct);
  }
  return race.time(LARGEST, correct);
}

export const matmulTuning: Tunable<MatmulVariant> = {
  ...MATMUL,
  definition: DEFINITIONS.matrix,
  candidates: (features) => [
    ...(features.has("subgroups") ? ["subgroup-shuffle" as const] : []),
    "registers",
    "tiles-32",
    "tiles-64",
    "tiles-128",
    ...(features.has("shader-f16") ? (["tiles-64-float16", "tiles-128-float16"] as const) : []),
  ],
  largestError: (variant) => (isFloat16(variant) ? LARGEST_FLOAT16_ERROR : undefined),
  async choose(race, candidates) {
    // Where barriers lost the reduction's race, tiles in workgroup memory are not worth compiling.
    const tiled = avoidsBarriers(race.gpu) ? [] : await timeMatmuls(race, candidates.filter(isTiled));
    // The larger tiles leave small products to the smallest, and so cannot do without it.
    if (tiled.some(({ variant }) => variant === "tiles-32")) return race.fastest(tiled);
    const inRegisters = candidates.filter((variant) => !isTiled(variant));
    return race.fastest(await timeMatmuls(race, inRegisters));
  },
};
