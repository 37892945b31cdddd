// LFM2: most layers have a short gated convolution in place of attention.
import type { Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { Ops } from "../ops/ops.ts";
import { TRANSFORMER_OPS } from "../ops/tunables.ts";
import { type LayerContext, normOf, readRows, selfAttention, splitHeads } from "./decoder/attention.ts";
import type { ModelConfig } from "./decoder/config.ts";
import { chatModel, finalNorm, layoutOf, runLayers } from "./decoder/model.ts";
import type { Family } from "./family.ts";
import type { ChatModel } from "./language-model.ts";
import { EMBEDDING, optionalVector, QKV } from "./llama.ts";

const GATE_AND_UP = ["feed_forward.w1", "feed_forward.w3"];

const readAttention = async (w: BlockReader) => ({
  into: await w.linear(...QKV),
  heads: {
    norm: await w.vector("self_attn.q_layernorm.weight"),
    keyNorm: await w.vector("self_attn.k_layernorm.weight"),
  },
  out: await w.linear("self_attn.out_proj"),
});

const readConvolution = async (w: BlockReader) => ({
  into: await w.linear("conv.in_proj"),
  filter: { weight: await w.vector("conv.conv.weight"), bias: await optionalVector(w, "conv.conv.bias") },
  out: await w.linear("conv.out_proj"),
});

const readLayer = async (w: BlockReader) => ({
  mixerNorm: await w.vector("operator_norm.weight"),
  mixer: w.has("conv.conv.weight") ? await readConvolution(w) : await readAttention(w),
  mlpNorm: await w.vector("ffn_norm.weight"),
  gateAndUp: await w.linear(...GATE_AND_UP),
  down: await w.linear("feed_forward.w2"),
});

/** x: [tokens, width] */
function layer(ops: Ops, { mixer, ...w }: WeightsOf<typeof readLayer>, x: Tensor, step: LayerContext): Tensor {
  const projected = ops.linear(x, mixer.into, { norm: normOf(step.config, w.mixerNorm) });
  const gathered =
    "filter" in mixer
      ? readRows(ops.gatedConv(projected, mixer.filter, step.at.state(`inputs ${step.layer}`)), step)
      : selfAttention(ops, splitHeads(projected, step.settings), step, mixer.heads);
  const mixed = ops.linear(gathered, mixer.out, { residual: readRows(x, step) });
  const hidden = ops.swiglu(mixed, w.gateAndUp, { norm: normOf(step.config, w.mlpNorm) });
  return ops.linear(hidden, w.down, { residual: mixed });
}

export const lfm2: Family<ChatModel, ModelConfig> = {
  tunedOps: TRANSFORMER_OPS,
  layout: (config) => layoutOf(config, [QKV, GATE_AND_UP], EMBEDDING),
  build(parts) {
    const { weights, config } = parts;
    const embedding = weights.block("", EMBEDDING, (w) => w.linear(""));
    const layers = Array.from({ length: config.layers }, (_, i) => weights.block("", `model.layers.${i}`, readLayer));
    const norm = weights.block("", "model.embedding_norm", (w) => w.vector("weight"));
    return chatModel(parts, {
      embedding,
      recurrent: true,
      finalStates: async (context, x, steps, rows) =>
        finalNorm(context, config, norm, await runLayers(context, layers, layer, x, { steps, rows })),
    });
  },
};
