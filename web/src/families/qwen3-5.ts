// Qwen3.5's dense models: three layers in four have the gated delta rule, and the fourth has attention with a gate.
import { sliceCols, type Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { Ops } from "../ops/ops.ts";
import { TRANSFORMER_OPS } from "../ops/tunables.ts";
import { type LayerContext, normOf, readRows, selfAttention, splitHeads } from "./decoder/attention.ts";
import type { ModelConfig } from "./decoder/config.ts";
import { bodyOf, chatModel, finalNorm, layoutOf, runLayers } from "./decoder/model.ts";
import type { Family } from "./family.ts";
import type { ChatModel } from "./language-model.ts";
import { GATE_AND_UP, QKV, STACKS } from "./llama.ts";

const DELTA_INPUTS = ["qkv", "z", "b", "a"].map((name) => `linear_attn.in_proj_${name}`);

export interface Qwen35Config extends ModelConfig {
  /** The delta rule's. */
  readonly key_heads: number;
  readonly key_dim: number;
}

const readAttention = async (w: BlockReader) => ({
  into: await w.linear(...QKV),
  heads: { norm: await w.vector("self_attn.q_norm.weight"), keyNorm: await w.vector("self_attn.k_norm.weight") },
  out: await w.linear("self_attn.o_proj"),
});

const readDelta = async (w: BlockReader) => ({
  into: await w.linear(...DELTA_INPUTS),
  filter: { weight: await w.vector("linear_attn.conv1d.weight") },
  decay: { logRate: await w.vector("linear_attn.A_log"), stepBias: await w.vector("linear_attn.dt_bias") },
  norm: await w.vector("linear_attn.norm.weight"),
  out: await w.linear("linear_attn.out_proj"),
});

const readLayer = async (w: BlockReader) => ({
  mixerNorm: await w.vector("input_layernorm.weight"),
  mixer: w.has("linear_attn.A_log") ? await readDelta(w) : await readAttention(w),
  mlpNorm: await w.vector("post_attention_layernorm.weight"),
  gateAndUp: await w.linear(...GATE_AND_UP),
  down: await w.linear("mlp.down_proj"),
});

function gatedAttention(ops: Ops, w: WeightsOf<typeof readAttention>, projected: Tensor, step: LayerContext): Tensor {
  const heads = splitHeads(projected, step.settings);
  const gatedQueries = readRows(heads.q, step);
  const into = ops.empty(gatedQueries.rows, gatedQueries.cols / 2);
  const attended = selfAttention(ops, heads, step, { ...w.heads, gatedQueries: true }, into);
  return ops.sigmoidGate(attended, gatedQueries, step.settings.head_dim);
}

/** `projected` has the queries, keys and values, then the output's gate, then two numbers a head. */
function gatedDelta(
  ops: Ops,
  c: Qwen35Config,
  w: WeightsOf<typeof readDelta>,
  projected: Tensor,
  step: LayerContext,
): Tensor {
  const [width, heads] = [w.out.matrix.cols, w.decay.logRate.cols];
  const gateAt = projected.cols - 2 * heads - width;
  const qkv = ops.causalConv(sliceCols(projected, 0, gateAt), w.filter, step.at.state(`inputs ${step.layer}`));
  const gates = sliceCols(projected, gateAt + width, 2 * heads);
  const rule = { keyDim: c.key_dim, keyHeads: c.key_heads, gates, ...w.decay };
  const recalled = ops.deltaRule(qkv, rule, step.at.state(`memory ${step.layer}`));
  const gate = readRows(sliceCols(projected, gateAt, width), step);
  // This norm alone has no 1 added to its weight.
  return ops.gatedNorm(readRows(recalled, step), gate, { weight: w.norm, eps: c.eps });
}

export const qwen35: Family<ChatModel, Qwen35Config> = {
  tunedOps: TRANSFORMER_OPS,
  layout: (config) => layoutOf(config, [...STACKS, DELTA_INPUTS], `${bodyOf(config)}.embed_tokens`),
  build(parts) {
    const { weights, config } = parts;
    const body = bodyOf(config);
    const embedding = weights.block("", `${body}.embed_tokens`, (w) => w.linear(""));
    const layers = Array.from({ length: config.layers }, (_, i) => weights.block("", `${body}.layers.${i}`, readLayer));
    const norm = weights.block("", `${body}.norm`, (w) => w.vector("weight"));

    /** x: [tokens, width] */
    function layer(ops: Ops, { mixer, ...w }: WeightsOf<typeof readLayer>, x: Tensor, step: LayerContext): Tensor {
      const projected = ops.linear(x, mixer.into, { norm: normOf(config, w.mixerNorm) });
      const gathered =
        "decay" in mixer
          ? gatedDelta(ops, config, mixer, projected, step)
          : gatedAttention(ops, mixer, projected, step);
      const mixed = ops.linear(gathered, mixer.out, { residual: readRows(x, step) });
      const hidden = ops.swiglu(mixed, w.gateAndUp, { norm: normOf(config, w.mlpNorm) });
      return ops.linear(hidden, w.down, { residual: mixed });
    }
    return chatModel(parts, {
      embedding,
      recurrent: true,
      finalStates: async (context, x, steps, rows) =>
        finalNorm(context, config, norm, await runLayers(context, layers, layer, x, { steps, rows })),
    });
  },
};
