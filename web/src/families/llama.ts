// Llama, and all that differ from it by a few settings or tensors: Qwen2 and 3, Mistral, Phi-3, SmolLM3, Granite and Gemma 3.
import { sliceCols, type Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { ForwardContext } from "../model/context.ts";
import type { Layout } from "../model/layers.ts";
import type { Weights } from "../model/weights.ts";
import type { Linear, Ops } from "../ops/ops.ts";
import { TRANSFORMER_OPS } from "../ops/tunables.ts";
import { type LayerContext, normOf, readRows, selfAttention, splitHeads } from "./decoder/attention.ts";
import { attentionSettings, type ModelConfig } from "./decoder/config.ts";
import { wholeText } from "./decoder/kv-cache.ts";
import { bodyOf, chatModel, finalNorm, layerContexts, layoutOf, runLayers } from "./decoder/model.ts";
import type { Family, ModelParts } from "./family.ts";
import type { ChatModel } from "./language-model.ts";

export const EMBEDDING = "model.embed_tokens";
export const QKV = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"];
export const GATE_AND_UP = ["mlp.gate_proj", "mlp.up_proj"];
export const STACKS = [QKV, GATE_AND_UP];

export interface DecoderConfig extends ModelConfig {
  /** Of the whole model. A text encoder's later ones are not packed. */
  readonly full_layers: number;
  /** Within a layer, for a model that fuses these or has other names for them. */
  readonly modules?: Readonly<Partial<Record<"qkv" | "gate_and_up" | "down", string>>>;
  /** Whether the MLP's gate is GELU in its tanh form, and not SiLU. */
  readonly gelu?: boolean;
  /** Multiplies what attention and the MLP add. */
  readonly residual_scale?: number;
}

export const optionalVector = async (w: BlockReader, name: string): Promise<Tensor | undefined> =>
  w.has(name) ? w.vector(name) : undefined;

export async function readLayer(w: BlockReader, { modules = {} }: DecoderConfig, projections = QKV) {
  // Gemma has a norm after each branch too, and gives the MLP's usual name to the first of those.
  const normsOutputs = w.has("pre_feedforward_layernorm.weight");
  return {
    attentionNorm: await w.vector("input_layernorm.weight"),
    qkv: await w.linear(...(modules.qkv ? [modules.qkv] : projections)),
    qNorm: await optionalVector(w, "self_attn.q_norm.weight"),
    kNorm: await optionalVector(w, "self_attn.k_norm.weight"),
    // Qwen2's reach hundreds, where float16's steps are wider than what tells one key from another.
    hasKeyBias: w.has("self_attn.k_proj.bias"),
    out: await w.linear("self_attn.o_proj"),
    outNorm: normsOutputs ? await w.vector("post_attention_layernorm.weight") : undefined,
    mlpNorm: await w.vector(normsOutputs ? "pre_feedforward_layernorm.weight" : "post_attention_layernorm.weight"),
    gateAndUp: await w.linear(...(modules.gate_and_up ? [modules.gate_and_up] : GATE_AND_UP)),
    down: await w.linear(modules.down ?? "mlp.down_proj"),
    downNorm: await optionalVector(w, "post_feedforward_layernorm.weight"),
  };
}

type LayerWeights = WeightsOf<typeof readLayer>;

/** x + linear(branch), with any norm of the second term. */
export function addBranch(ops: Ops, c: DecoderConfig, x: Tensor, branch: Tensor, w: Linear, norm?: Tensor): Tensor {
  if (!norm) return ops.linear(branch, w, { scale: c.residual_scale, residual: x });
  return ops.rmsNorm(ops.linear(branch, w), norm, c.eps, { plusOne: c.norm_plus_one, residual: x });
}

/** All of a layer that follows attention. */
export function afterAttention(ops: Ops, c: DecoderConfig, w: LayerWeights, x: Tensor, attended: Tensor): Tensor {
  const mixed = addBranch(ops, c, x, attended, w.out, w.outNorm);
  const hidden = ops.swiglu(mixed, w.gateAndUp, { norm: normOf(c, w.mlpNorm), gelu: c.gelu && "tanh" });
  return addBranch(ops, c, mixed, hidden, w.down, w.downNorm);
}

/** `body` is the module that holds all but the head. */
export function decoder(weights: Weights, config: DecoderConfig, component = "", body = bodyOf(config)) {
  return {
    config,
    embedding: weights.block(component, `${body}.embed_tokens`, (w) => w.linear("")),
    layers: Array.from({ length: config.layers }, (_, i) =>
      weights.block(component, `${body}.layers.${i}`, (w) => readLayer(w, config)),
    ),
    norm:
      config.layers === config.full_layers
        ? weights.block(component, `${body}.norm`, (w) => w.vector("weight"))
        : undefined,
    /** x: [tokens, width] */
    layer(ops: Ops, w: LayerWeights, x: Tensor, step: LayerContext): Tensor {
      const qkv = ops.linear(x, w.qkv, { norm: normOf(config, w.attentionNorm) });
      const heads = { norm: w.qNorm, keyNorm: w.kNorm, float32: w.hasKeyBias };
      const attended = selfAttention(ops, splitHeads(qkv, step.settings), step, heads);
      return afterAttention(ops, config, w, readRows(x, step), attended);
    },
  };
}

export type Decoder = ReturnType<typeof decoder>;

const normed = async (context: ForwardContext, { norm, config }: Decoder, x: Tensor): Promise<Tensor> =>
  norm ? finalNorm(context, config, norm, x) : x;

export const decoderLayout = (config: DecoderConfig, body = bodyOf(config)): Layout =>
  layoutOf(config, STACKS, `${body}.embed_tokens`);

export function languageModel(parts: ModelParts<DecoderConfig>, body?: string): ChatModel {
  const model = decoder(parts.weights, parts.config, "", body);
  return chatModel(parts, {
    embedding: model.embedding,
    finalStates: async (context, x, steps, rows) =>
      normed(context, model, await runLayers(context, model.layers, model.layer, x, { steps, rows })),
  });
}

export const llama: Family<ChatModel, DecoderConfig> = {
  tunedOps: TRANSFORMER_OPS,
  layout: decoderLayout,
  build: languageModel,
};

/**
 * The hidden states after each of `taps` layers, side by side. Only the first `real` tokens are attended to: a pad
 * does not even see itself.
 */
export async function hiddenStates(
  context: ForwardContext,
  model: Decoder,
  tokens: readonly number[],
  { real, taps }: { real: number; taps: readonly number[] },
): Promise<Tensor> {
  const { ops } = context;
  const { config } = model;
  const layers = attentionSettings(config);
  const steps = layerContexts(config, layers, { ...wholeText(ops, layers, tokens.length), visible: real });
  let x = await context.embed(model.embedding, tokens);
  const out = ops.empty(x.rows, x.cols * taps.length);
  for (const [i, block] of model.layers.slice(0, Math.max(...taps)).entries()) {
    x = await context.runBlock(block, x, (w, x) => model.layer(ops, w, x, steps[i] as LayerContext));
    // transformers' last hidden state is the only one that has been through the final norm.
    const state = i + 1 === config.full_layers ? await normed(context, model, x) : x;
    for (const [column, tap] of taps.entries()) {
      if (tap === i + 1) ops.copy(state, sliceCols(out, column * x.cols, x.cols));
    }
  }
  return out;
}
