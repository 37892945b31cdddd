// The one set of operations that forward passes call. A pass never sees the device, so another implementation of
// `Ops` can record it or change its precision.
import type { Gpu } from "../gpu/gpu.ts";
import { type ElementType, rowBytes } from "../gpu/tensor.ts";
import { attention, attentionType } from "./attention/attention.ts";
import { jointAttention } from "./attention/joint-attention.ts";
import { causalConv, gatedConv } from "./causal-conv/causal-conv.ts";
import { conv } from "./conv/conv.ts";
import { deltaRule } from "./delta-rule/delta-rule.ts";
import { embed } from "./embed/embed.ts";
import { groupNorm } from "./group-norm/group-norm.ts";
import { gatedNorm, sigmoidGate } from "./head-gate/head-gate.ts";
import { linear, project, swiglu } from "./matmul/linear.ts";
import { modulate } from "./modulate/modulate.ts";
import { layerNorm, modulatedNorm, rmsNorm } from "./norm/norm.ts";
import { patchify, unpatchify } from "./patches/patches.ts";
import { addBias, penalise, uploadTokenSet } from "./penalise/penalise.ts";
import { toPixels } from "./pixels/pixels.ts";
import { rope, ropeIntoCache, uploadAngles, writeAngles } from "./rope/rope.ts";
import { sample } from "./sample/sample.ts";
import { scaleBy, softCap } from "./scale/scale.ts";
import { allLines, uploadFeatureMap } from "./shared/feature-map.ts";
import { suppress } from "./suppress/suppress.ts";
import { unfold } from "./unfold/unfold.ts";
import { copy, weightedSum } from "./weighted-sum/weighted-sum.ts";

export type { Convolution } from "./conv/conv.ts";
export type { Tokens } from "./embed/embed.ts";
export type { Linear } from "./matmul/linear.ts";
export type { RmsNorm, ScaleAndShift } from "./norm/norm.ts";
export type { LatentNorm } from "./patches/patches.ts";
export type { CachedRotation, KeysAndValues, Projected } from "./rope/rope.ts";
export { NO_TOKEN } from "./sample/sample.ts";
export { asFeatureMap, type FeatureMap, type Size } from "./shared/feature-map.ts";
export type { State } from "./shared/state.ts";
export type { TimestampTokens } from "./suppress/suppress.ts";

export function opsOn(gpu: Gpu) {
  const bound =
    <Operands extends unknown[], Result>(op: (gpu: Gpu, ...operands: Operands) => Result) =>
    (...operands: Operands) =>
      op(gpu, ...operands);
  const parts = { attention: bound(attention), rope: bound(rope), copy: bound(copy) };
  return {
    ...parts,
    linear: bound(linear),
    project: bound(project),
    swiglu: bound(swiglu),
    embed: bound(embed),
    conv: bound(conv),
    causalConv: bound(causalConv),
    gatedConv: bound(gatedConv),
    deltaRule: bound(deltaRule),
    unfold: bound(unfold),
    jointAttention: jointAttention.bind(undefined, gpu, parts),
    ropeIntoCache: bound(ropeIntoCache),
    rmsNorm: bound(rmsNorm),
    layerNorm: bound(layerNorm),
    modulatedNorm: bound(modulatedNorm),
    modulate: bound(modulate),
    groupNorm: bound(groupNorm),
    gatedNorm: bound(gatedNorm),
    sigmoidGate: bound(sigmoidGate),
    weightedSum: bound(weightedSum),
    scaleBy: bound(scaleBy),
    softCap: bound(softCap),
    allLines: bound(allLines),
    patchify: bound(patchify),
    unpatchify: bound(unpatchify),
    toPixels: bound(toPixels),
    penalise: bound(penalise),
    addBias: bound(addBias),
    suppress: bound(suppress),
    sample: bound(sample),

    empty: gpu.empty.bind(gpu),
    upload: gpu.upload.bind(gpu),
    uploadAngles: bound(uploadAngles),
    writeAngles: bound(writeAngles),
    uploadTokenSet: bound(uploadTokenSet),
    uploadFeatureMap: bound(uploadFeatureMap),
    scope: gpu.scope.bind(gpu),
    scopeAsync: gpu.scopeAsync.bind(gpu),
    free: gpu.free.bind(gpu),
    /** The type in which to keep keys and values. */
    attentionType: bound(attentionType),
    /** How many rows of this width one tensor should hold at most. */
    rowsThatFit: (cols: number, type?: ElementType) => gpu.tuning.partBytes / rowBytes(cols, type),
  };
}

export type Ops = ReturnType<typeof opsOn>;
