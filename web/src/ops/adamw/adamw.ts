import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import source from "./adamw.wgsl";

const ADAMW = { name: "adamw", source };
/** The defaults of PyTorch and of transformers' Trainer. */
const [FIRST_BETA, SECOND_BETA, EPS] = [0.9, 0.999, 1e-8];

export const ADAM_TENSORS = ["values", "previous", "gradients", "firstMoments", "secondMoments"] as const;
/** Whole tensors of one row, all of one length. */
export type AdamTensors = Readonly<Record<(typeof ADAM_TENSORS)[number], Tensor>>;

export interface AdamStep {
  /** It counts from 1. */
  readonly step: number;
  readonly learningRate: number;
  /** For clipping. */
  readonly gradientScale: number;
}

export function adamw(gpu: Gpu, tensors: AdamTensors, { step, learningRate, gradientScale }: AdamStep): void {
  const vec4s = tensors.values.stride / 4;
  const rates = {
    stepSize: learningRate / (1 - FIRST_BETA ** step),
    rootOfCorrection: Math.sqrt(1 - SECOND_BETA ** step),
    firstShare: 1 - FIRST_BETA,
    secondShare: 1 - SECOND_BETA,
  };
  gpu.run(ADAMW, {}, { ...tensors, ...rates, vec4s, gradientScale, eps: EPS }, ceilDiv(vec4s, 64));
}
