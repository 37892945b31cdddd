// The ops that have variants, in the order in which they are tuned.
import type { Tunable } from "../tuning/tunable.ts";
import { attentionTuning } from "./attention/tuning.ts";
import { matmulTuning, reductionTuning } from "./matmul/tuning.ts";

export const TUNABLE_OPS: readonly Tunable[] = [reductionTuning, matmulTuning, attentionTuning];
