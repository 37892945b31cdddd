// How a device's reduction strategy and its matmul are chosen.
import { submissionWorkAt } from "../../gpu/submissions.ts";
import type { Race, Timed } from "../../tuning/race.ts";
import type { Tunable } from "../../tuning/tunable.ts";
import { DEFINITION as QUANTISING } from "../quantise/quantise.ts";
import { avoidsBarriers, REDUCTION, type ReductionStrategy } from "../shared/reduction.ts";
import { matmulTrial } from "./trial.ts";
import { DEFINITIONS, MATMUL, type MatmulVariant, matmulCandidates, usesWorkgroupMemory } from "./variants.ts";

/** Every variant has whole tiles and partial ones at this size. */
const UNEVEN = matmulTrial(131, 133, 68);
const SIZES = [matmulTrial(64, 128, 512), matmulTrial(256, 512, 1024), matmulTrial(1024, 2048, 1024)];
/** On a fast device, the first would mostly time the cost of a dispatch. */
const VECTOR_SIZES = [matmulTrial(1, 512, 1024), matmulTrial(1, 4096, 2048)];

/** A matrix-vector product decides, since it is the reduction that takes the most time. */
export const reductionTuning: Tunable<ReductionStrategy> = {
  ...REDUCTION,
  definition: DEFINITIONS.vector,
  // On a fast GPU each may take only as long as the host needs to issue it, so single-thread must not win a tie.
  candidates: ({ subgroups }) => ["workgroup", ...(subgroups ? ["subgroup" as const] : []), "single-thread"],
  choose: async (race, candidates) => race.fastest(await race.timeAtSuitableSize(VECTOR_SIZES, candidates)),
};

const timeMatmuls = async (race: Race<MatmulVariant>, candidates: MatmulVariant[]): Promise<Timed<MatmulVariant>[]> =>
  race.timeAtSuitableSize(SIZES, await race.check(UNEVEN, candidates));

export const matmulTuning: Tunable<MatmulVariant> = {
  ...MATMUL,
  definition: [DEFINITIONS.matrix, QUANTISING],
  candidates: matmulCandidates,
  async choose(race, candidates) {
    // Where barriers lost the reduction's race, tiles in workgroup memory are not worth compiling.
    const tiled = avoidsBarriers(race.gpu) ? [] : await timeMatmuls(race, candidates.filter(usesWorkgroupMemory));
    // The larger tiles leave small products to the smallest, and so cannot do without it.
    const smallest = tiled.find(({ variant }) => variant === "tiles-32");
    if (smallest?.work) {
      race.gpu.tuning.submissionWork = submissionWorkAt(smallest.work / smallest.milliseconds);
      return race.fastest(tiled);
    }
    const inRegisters = candidates.filter((variant) => !usesWorkgroupMemory(variant));
    return race.fastest(await timeMatmuls(race, inRegisters));
  },
};
