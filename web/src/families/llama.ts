// Llama, Qwen2 and Qwen3. They differ only in which biases and head norms their weights have.

import type { Gpu } from "../gpu/gpu.ts";
import { sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { ForwardContext } from "../model/context.ts";
import { onLayer } from "../model/layers.ts";
import type { Block, Weights } from "../model/weights.ts";
import type { Linear, Ops } from "../ops/ops.ts";
import type { Family } from "./family.ts";
import type { LanguageModel, Sequence } from "./language-model.ts";

export const EMBEDDING = "model.embed_tokens";
const HEAD = "lm_head";

export interface DecoderConfig {
  /** The layers that were packed. A text encoder may have had more. */
  readonly layers: number;
  readonly full_layers: number;
  readonly vocabulary: number;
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
interface LayerCache {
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
    embedding: weights.block(component, EMBEDDING, (w) => w.linear("")),
    layers: Array.from({ length: config.layers }, (_, i) => weights.block(component, `model.layers.${i}`, readLayer)),
    norm:
      config.layers === config.full_layers
        ? weights.block(component, "model.norm", (w) => w.vector("weight"))
        : undefined,
  };
}

function decoderWithHead(weights: Weights, config: DecoderConfig) {
  const body = decoder(weights, config);
  const head: Block<Linear> = config.tied
    ? {
        name: HEAD,
        weights: async (signal) => onLayer(weights.layers, HEAD, (await body.embedding.weights(signal)).matrix),
      }
    : weights.block("", HEAD, (w) => w.linear(""));
  return { ...body, head };
}

export type Decoder = ReturnType<typeof decoder>;

/** Where x's rows stand in the text, and how many of the text's first tokens may be attended to. */
interface Place {
  readonly position: number;
  readonly visible: number;
  readonly angles: Tensor;
}

/** One layer. x: [tokens, width] */
function layer(ops: Ops, c: DecoderConfig, w: WeightsOf<typeof readLayer>, x: Tensor, at: Place, cache: LayerCache) {
  const rotation = { angles: at.angles, pairs: c.rope_pairs ?? "halves", eps: c.eps } as const;
  const h = ops.rmsNorm(x, w.attentionNorm, c.eps);
  const q = ops.rope(ops.linear(h, w.q), { ...rotation, norm: w.qNorm });
  ops.rope(ops.linear(h, w.k), { ...rotation, norm: w.kNorm }, sliceRows(cache.keys, at.position, x.rows));
  ops.linear(h, w.v, { into: sliceRows(cache.values, at.position, x.rows) });
  const keys = sliceRows(cache.keys, 0, at.visible);
  const values = sliceRows(cache.values, 0, at.visible);
  const attended = ops.attention(q, keys, values, { headDim: c.head_dim, position: at.position });
  const mixed = ops.linear(attended, w.out, { residual: x });

  const m = ops.rmsNorm(mixed, w.mlpNorm, c.eps);
  const hidden = ops.linear(m, w.up, { factor: ops.linear(m, w.gate, { silu: true }) });
  return ops.linear(hidden, w.down, { residual: mixed });
}

function place(ops: Ops, c: DecoderConfig, position: number, tokens: number, visible: number): Place {
  // transformers rounds the angle to float32, which shows at late positions.
  const angle = (token: number, pair: number) => Math.fround((position + token) * (c.rope_frequencies[pair] as number));
  return { position, visible, angles: ops.uploadAngles(tokens, c.head_dim, angle) };
}

async function embed(context: ForwardContext, model: Decoder, tokens: readonly number[]): Promise<Tensor> {
  const x = context.ops.embed(await context.weights(model.embedding), tokens);
  await context.endBlock(model.embedding.name, x);
  return x;
}

async function finalNorm(context: ForwardContext, { norm, config }: Decoder, x: Tensor): Promise<Tensor> {
  return norm ? context.ops.rmsNorm(x, await context.weights(norm), config.eps) : x;
}

function startSequence(gpu: Gpu, model: ReturnType<typeof decoderWithHead>, capacity: number): Sequence {
  const { config } = model;
  const history = () => gpu.persistent(capacity, config.kv_heads * config.head_dim);
  const [cache, buffers] = gpu.owning(() => model.layers.map(() => ({ keys: history(), values: history() })));
  let position = 0;
  return {
    async predict(context, embeddings, logitRows) {
      const { ops } = context;
      const at = place(ops, config, position, embeddings.rows, position + embeddings.rows);
      let x = embeddings;
      for (const [i, block] of model.layers.entries()) {
        x = await context.runBlock(block, x, (w, x) => layer(ops, config, w, x, at, cache[i] as LayerCache));
      }
      position += x.rows;
      const last = await finalNorm(context, model, sliceRows(x, x.rows - logitRows, logitRows));
      return context.runBlock(model.head, last, (w, x) => ops.linear(x, w));
    },
    dispose: () => gpu.destroyBuffers(buffers),
  };
}

export const llama: Family<LanguageModel, DecoderConfig> = {
  layout: ({ tied }) => ({ components: [""], embeddings: [EMBEDDING], tied: tied ? { [HEAD]: EMBEDDING } : {} }),
  build({ gpu, weights, config }) {
    const model = decoderWithHead(weights, config);
    return {
      contextLength: config.context,
      embed: (context, tokens) => embed(context, model, tokens),
      startSequence: (capacity) => startSequence(gpu, model, capacity),
    };
  },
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
  const at = place(ops, config, 0, tokens.length, real);
  const scratch = () => ops.empty(tokens.length, config.kv_heads * config.head_dim);
  const cache = { keys: scratch(), values: scratch() };
  let x = await embed(context, model, tokens);
  const out = ops.empty(x.rows, x.cols * taps.length);
  for (const [i, block] of model.layers.slice(0, Math.max(...taps)).entries()) {
    x = await context.runBlock(block, x, (w, x) => layer(ops, config, w, x, at, cache));
    // transformers' last hidden state is the only one that has been through the final norm.
    const state = i + 1 === config.full_layers ? await finalNorm(context, model, x) : x;
    for (const [column, tap] of taps.entries()) {
      if (tap === i + 1) ops.copy(state, sliceCols(out, column * x.cols, x.cols));
    }
  }
  return out;
}
