// Llama, Qwen2 and Qwen3. They differ only in which biases and head norms their weights have.
import type { Gpu } from "../gpu/gpu.ts";
import { sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { Pass } from "../model/context.ts";
import { HEAD, onLayer, TABLE } from "../model/layers.ts";
import type { Block, Weights } from "../model/weights.ts";
import { attention } from "../ops/attention/attention.ts";
import { copy } from "../ops/blend/blend.ts";
import { embed } from "../ops/embed/embed.ts";
import { type Linear, linear } from "../ops/matmul/linear.ts";
import { rmsNorm } from "../ops/norm/norm.ts";
import { rope, uploadAngles } from "../ops/rope/rope.ts";

export interface DecoderConfig {
  /** The layers that were packed. A text encoder may have had more. */
  readonly layers: number;
  readonly full_layers: number;
  readonly kv_heads: number;
  readonly head_dim: number;
  readonly eps: number;
  readonly context: number;
  readonly tied: boolean;
  /** Radians for each position, one a pair, with any scaling applied. */
  readonly rope_frequencies: readonly number[];
  readonly rope_pairs?: "adjacent" | "halves";
}

/** Keys and values, [capacity, kvHeads * headDim] each. */
export interface LayerCache {
  readonly keys: Tensor;
  readonly values: Tensor;
}

const readLayer = async (w: BlockReader) => ({
  attentionNorm: await w.vector("input_layernorm.weight"),
  q: await w.linear("self_attn.q_proj"),
  k: await w.linear("self_attn.k_proj"),
  v: await w.linear("self_attn.v_proj"),
  qNorm: w.has("self_attn.q_norm.weight") ? await w.vector("self_attn.q_norm.weight") : undefined,
  kNorm: w.has("self_attn.k_norm.weight") ? await w.vector("self_attn.k_norm.weight") : undefined,
  out: await w.linear("self_attn.o_proj"),
  mlpNorm: await w.vector("post_attention_layernorm.weight"),
  gate: await w.linear("mlp.gate_proj"),
  up: await w.linear("mlp.up_proj"),
  down: await w.linear("mlp.down_proj"),
});

export function decoder(weights: Weights, config: DecoderConfig, component = "") {
  return {
    config,
    table: weights.block(component, TABLE, (w) => w.linear("")),
    layers: Array.from({ length: config.layers }, (_, i) => weights.block(component, `model.layers.${i}`, readLayer)),
    norm:
      config.layers === config.full_layers
        ? weights.block(component, "model.norm", (w) => w.vector("weight"))
        : undefined,
  };
}

export function languageModel(weights: Weights, config: DecoderConfig) {
  const body = decoder(weights, config);
  const head: Block<Linear> = config.tied
    ? {
        name: HEAD,
        weights: async (signal) => onLayer(weights.layers, HEAD, (await body.table.weights(signal)).matrix),
      }
    : weights.block("", HEAD, (w) => w.linear(""));
  return { ...body, head };
}

export type Decoder = ReturnType<typeof decoder>;
export type LanguageModel = ReturnType<typeof languageModel>;

/** Where x's rows stand in the text, and how many of the text's first tokens may be attended to. */
interface Place {
  readonly position: number;
  readonly visible: number;
  readonly angles: Tensor;
}

/** One layer. x: [tokens, width] */
function layer(gpu: Gpu, c: DecoderConfig, w: WeightsOf<typeof readLayer>, x: Tensor, at: Place, cache: LayerCache) {
  const rotation = { angles: at.angles, pairs: c.rope_pairs ?? "halves", eps: c.eps } as const;
  const h = rmsNorm(gpu, x, w.attentionNorm, c.eps);
  const q = rope(gpu, linear(gpu, h, w.q), { ...rotation, norm: w.qNorm });
  rope(gpu, linear(gpu, h, w.k), { ...rotation, norm: w.kNorm }, sliceRows(cache.keys, at.position, x.rows));
  linear(gpu, h, w.v, { into: sliceRows(cache.values, at.position, x.rows) });
  const keys = sliceRows(cache.keys, 0, at.visible);
  const values = sliceRows(cache.values, 0, at.visible);
  const attended = attention(gpu, q, keys, values, { headDim: c.head_dim, position: at.position });
  const mixed = linear(gpu, attended, w.out, { residual: x });

  const m = rmsNorm(gpu, mixed, w.mlpNorm, c.eps);
  const hidden = linear(gpu, m, w.up, { factor: linear(gpu, m, w.gate, { silu: true }) });
  return linear(gpu, hidden, w.down, { residual: mixed });
}

function place(gpu: Gpu, c: DecoderConfig, position: number, tokens: number, visible: number): Place {
  // transformers rounds the angle to float32, which shows at late positions.
  const angle = (token: number, pair: number) => Math.fround((position + token) * (c.rope_frequencies[pair] as number));
  return { position, visible, angles: uploadAngles(gpu, tokens, c.head_dim, angle) };
}

async function lookUp(pass: Pass, model: Decoder, tokens: readonly number[]): Promise<Tensor> {
  const x = embed(pass.gpu, await pass.weights(model.table), tokens);
  await pass.reached(model.table.name, x);
  return x;
}

async function finalNorm(pass: Pass, { norm, config }: Decoder, x: Tensor): Promise<Tensor> {
  return norm ? rmsNorm(pass.gpu, x, await pass.weights(norm), config.eps) : x;
}

/** Adds tokens to the cache at `position`, and returns the logits that follow the last `logitRows` of them. */
export async function predict(
  pass: Pass,
  model: LanguageModel,
  tokens: readonly number[],
  { cache, position, logitRows }: { cache: readonly LayerCache[]; position: number; logitRows: number },
): Promise<Tensor> {
  const { gpu } = pass;
  const at = place(gpu, model.config, position, tokens.length, position + tokens.length);
  let x = await lookUp(pass, model, tokens);
  for (const [i, block] of model.layers.entries()) {
    x = await pass.through(block, x, (w, x) => layer(gpu, model.config, w, x, at, cache[i] as LayerCache));
  }
  const last = await finalNorm(pass, model, sliceRows(x, x.rows - logitRows, logitRows));
  return pass.through(model.head, last, (w, x) => linear(gpu, x, w));
}

/**
 * The hidden states after each of `taps` layers, side by side. Only the first `real` tokens are attended to: a pad
 * does not even see itself.
 */
export async function encode(
  pass: Pass,
  model: Decoder,
  tokens: readonly number[],
  { real, taps }: { real: number; taps: readonly number[] },
): Promise<Tensor> {
  const { gpu } = pass;
  const { config } = model;
  const at = place(gpu, config, 0, tokens.length, real);
  const scratch = () => gpu.empty(tokens.length, config.kv_heads * config.head_dim);
  const cache = { keys: scratch(), values: scratch() };
  let x = await lookUp(pass, model, tokens);
  const out = gpu.empty(x.rows, x.cols * taps.length);
  for (const [i, block] of model.layers.slice(0, Math.max(...taps)).entries()) {
    x = await pass.through(block, x, (w, x) => layer(gpu, config, w, x, at, cache));
    // transformers' last hidden state is the only one that has been through the final norm.
    const state = i + 1 === config.full_layers ? await finalNorm(pass, model, x) : x;
    for (const [column, tap] of taps.entries()) {
      if (tap === i + 1) copy(gpu, state, sliceCols(out, column * x.cols, x.cols));
    }
  }
  return out;
}
