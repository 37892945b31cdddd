// The ops that have variants, in the order in which they are tuned.
import type { Tunable } from "../tuning/tunable.ts";
import { attentionTuning } from "./attention/tuning.ts";
import { convolutionTuning } from "./conv/tuning.ts";
import { matmulTuning, reductionTuning } from "./matmul/tuning.ts";

/** For a model that has no convolutions, which need not wait for their race. */
export const TRANSFORMER_OPS: readonly Tunable[] = [reductionTuning, matmulTuning, attentionTuning];
export const TUNABLE_OPS: readonly Tunable[] = [...TRANSFORMER_OPS, convolutionTuning];
