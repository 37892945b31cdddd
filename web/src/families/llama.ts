// Llama, Qwen2 and Qwen3. They differ only in which biases and head norms their weights have.

import type { Gpu } from "../gpu/gpu.ts";
import { sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { ForwardContext } from "../model/context.ts";
import type { Layout } from "../model/layers.ts";
import { outputHead } from "../model/output-head.ts";
import type { Weights } from "../model/weights.ts";
import type { KeysAndValues, Ops } from "../ops/ops.ts";
import { TRANSFORMER_OPS } from "../ops/tunables.ts";
import type { Family, ModelParts } from "./family.ts";
import type { ChatModel, Sequence } from "./language-model.ts";

export const EMBEDDING = "model.embed_tokens";
const HEAD = "lm_head";
const QKV = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"];
const GATE_AND_UP = ["mlp.gate_proj", "mlp.up_proj"];
export const STACKS = [QKV, GATE_AND_UP];
/** RoPE's angles are written this many positions ahead, so that a step of decoding seldom uploads anything. */
const ANGLES_AHEAD = 256;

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

const readLayer = async (w: BlockReader) => ({
  attentionNorm: await w.vector("input_layernorm.weight"),
  qkv: await w.linear(...QKV),
  qNorm: w.has("self_attn.q_norm.weight") ? await w.vector("self_attn.q_norm.weight") : undefined,
  kNorm: w.has("self_attn.k_norm.weight") ? await w.vector("self_attn.k_norm.weight") : undefined,
  out: await w.linear("self_attn.o_proj"),
  mlpNorm: await w.vector("post_attention_layernorm.weight"),
  gateAndUp: await w.linear(...GATE_AND_UP),
  down: await w.linear("mlp.down_proj"),
});

/** `body` is the module that holds all but the head. */
export function decoder(weights: Weights, config: DecoderConfig, component = "", body = "model") {
  return {
    config,
    embedding: weights.block(component, `${body}.embed_tokens`, (w) => w.linear("")),
    layers: Array.from({ length: config.layers }, (_, i) => weights.block(component, `${body}.layers.${i}`, readLayer)),
    norm:
      config.layers === config.full_layers
        ? weights.block(component, `${body}.norm`, (w) => w.vector("weight"))
        : undefined,
  };
}

function decoderWithHead(weights: Weights, config: DecoderConfig, body: string) {
  const blocks = decoder(weights, config, "", body);
  return { ...blocks, head: outputHead(weights, HEAD, config.tied ? blocks.embedding : undefined) };
}

export type Decoder = ReturnType<typeof decoder>;

/** Where x's rows stand in the text, and how many of the text's first tokens may be attended to. */
interface Place {
  readonly position: number;
  readonly visible: number;
  readonly angles: Tensor;
  /** How many of the first rows need only their keys and values, since nothing reads their output. */
  readonly unread?: number;
}

const cached = ({ keys, values }: KeysAndValues, first: number, tokens: number): KeysAndValues => ({
  keys: sliceRows(keys, first, tokens),
  values: sliceRows(values, first, tokens),
});

/** One layer. x: [tokens, width] */
function layer(ops: Ops, c: DecoderConfig, w: WeightsOf<typeof readLayer>, x: Tensor, at: Place, cache: KeysAndValues) {
  const { eps } = c;
  const rotation = {
    angles: at.angles,
    pairs: c.rope_pairs ?? "halves",
    norm: w.qNorm,
    keyNorm: w.kNorm,
    eps,
  } as const;
  const qkv = ops.linear(x, w.qkv, { norm: { weight: w.attentionNorm, eps } });
  const q = ops.ropeIntoCache(qkv, rotation, cached(cache, at.position, x.rows));
  const { keys, values } = cached(cache, 0, at.visible);
  const { unread = 0 } = at;
  const read = (rows: Tensor) => sliceRows(rows, unread, x.rows - unread);
  const attended = ops.attention(read(q), keys, values, { headDim: c.head_dim, position: at.position + unread });
  const mixed = ops.linear(attended, w.out, { residual: read(x) });

  const hidden = ops.swiglu(mixed, w.gateAndUp, { norm: { weight: w.mlpNorm, eps } });
  return ops.linear(hidden, w.down, { residual: mixed });
}

/** transformers rounds the angle to float32, which shows at late positions. */
const anglesFrom = (c: DecoderConfig, position: number) => (token: number, pair: number) =>
  Math.fround((position + token) * (c.rope_frequencies[pair] as number));

async function finalNorm(context: ForwardContext, { norm, config }: Decoder, x: Tensor): Promise<Tensor> {
  return norm ? context.ops.rmsNorm(x, await context.weights(norm), config.eps) : x;
}

/** The final states of the last `rows` rows. `cacheOf` is called within each layer's block. */
async function runLayers(
  context: ForwardContext,
  model: Decoder,
  embeddings: Tensor,
  { rows, cacheOf, ...at }: Place & { rows: number; cacheOf(layer: number): KeysAndValues },
): Promise<Tensor> {
  const { config } = model;
  let x = embeddings;
  for (const [i, block] of model.layers.entries()) {
    const place = i + 1 < config.layers ? at : { ...at, unread: x.rows - rows };
    x = await context.runBlock(block, x, (w, x) => layer(context.ops, config, w, x, place, cacheOf(i)));
  }
  return finalNorm(context, model, x);
}

/** For a text that is read at once, with nothing kept. */
function wholeText(ops: Ops, c: DecoderConfig, tokens: number) {
  const scratch = () => ops.empty(tokens, c.kv_heads * c.head_dim, { type: ops.attentionType() });
  return {
    position: 0,
    visible: tokens,
    angles: ops.uploadAngles(tokens, c.head_dim, anglesFrom(c, 0)),
    cacheOf: () => ({ keys: scratch(), values: scratch() }),
  };
}

function startSequence(gpu: Gpu, ops: Ops, model: ReturnType<typeof decoderWithHead>, capacity: number): Sequence {
  const { config } = model;
  const history = () => gpu.persistent(capacity, config.kv_heads * config.head_dim, ops.attentionType());
  const [{ cache, angles }, buffers] = gpu.owning(() => ({
    cache: model.layers.map(() => ({ keys: history(), values: history() })),
    angles: gpu.persistent(capacity, config.head_dim),
  }));
  let [position, anglesWritten] = [0, 0];
  return {
    async predict(context, embeddings, logitRows) {
      const { ops } = context;
      const visible = position + embeddings.rows;
      if (visible > anglesWritten) {
        const more = Math.min(visible + ANGLES_AHEAD, capacity) - anglesWritten;
        ops.writeAngles(sliceRows(angles, anglesWritten, more), anglesFrom(config, anglesWritten));
        anglesWritten += more;
      }
      const at = { position, visible, angles: sliceRows(angles, position, embeddings.rows) };
      const cacheOf = (layer: number) => cache[layer] as KeysAndValues;
      const last = await runLayers(context, model, embeddings, { ...at, rows: logitRows, cacheOf });
      position = visible;
      return context.runBlock(model.head, last, (w, x) => ops.linear(x, w));
    },
    truncate(length) {
      position = length;
    },
    dispose: () => gpu.destroyBuffers(buffers),
  };
}

export const decoderLayout = ({ tied }: { tied: boolean }, body = "model"): Layout => ({
  components: [""],
  embeddings: [`${body}.embed_tokens`],
  tied: tied ? { [HEAD]: `${body}.embed_tokens` } : {},
  stacks: STACKS,
});

export function languageModel({ gpu, weights, config }: ModelParts<DecoderConfig>, body = "model"): ChatModel {
  const model = decoderWithHead(weights, config, body);
  return {
    contextLength: config.context,
    embed: (context, tokens) => context.embed(model.embedding, tokens),
    startSequence: ({ ops }, capacity) => startSequence(gpu, ops, model, capacity),
    async finalStates(context, tokens, rows) {
      const embeddings = await context.embed(model.embedding, tokens);
      return runLayers(context, model, embeddings, { ...wholeText(context.ops, config, tokens.length), rows });
    },
    head: model.head,
  };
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
  const at = { ...wholeText(ops, config, tokens.length), visible: real };
  const cache = at.cacheOf();
  let x = await context.embed(model.embedding, tokens);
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
