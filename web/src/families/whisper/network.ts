// Whisper's encoder and decoder.
import type { Gpu } from "../../gpu/gpu.ts";
import { chunkCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../../model/block-reader.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Layout } from "../../model/layers.ts";
import { outputHead } from "../../model/output-head.ts";
import type { Weights } from "../../model/weights.ts";
import type { Ops } from "../../ops/ops.ts";
import type { LanguageModel } from "../language-model.ts";
import {
  EPS,
  encoderLayer,
  forAttention,
  mlp,
  QKV,
  readEncoderLayer,
  readMlp,
  readSelfAttention,
} from "../speech/encoder-layer.ts";

const [ENCODER, DECODER, HEAD] = ["model.encoder", "model.decoder", "proj_out"];
const EMBEDDING = `${DECODER}.embed_tokens`;
const CROSS_KV = ["encoder_attn.k_proj", "encoder_attn.v_proj"];

export interface NetworkConfig {
  readonly mel_bands: number;
  readonly width: number;
  readonly encoder_layers: number;
  readonly encoder_heads: number;
  readonly decoder_layers: number;
  readonly decoder_heads: number;
  readonly context: number;
  readonly tied: boolean;
}

export const layout = ({ tied }: NetworkConfig): Layout => ({
  components: [""],
  embeddings: [EMBEDDING],
  tied: tied ? { [HEAD]: EMBEDDING } : {},
  stacks: [QKV, CROSS_KV],
});

const readStem = async (w: BlockReader) => ({
  conv1: await w.linear("conv1"),
  conv2: await w.linear("conv2"),
  positions: await w.table("embed_positions.weight"),
});

const readDecoderLayer = async (w: BlockReader) => ({
  self: await readSelfAttention(w),
  cross: {
    norm: await w.layerNorm("encoder_attn_layer_norm"),
    q: await w.linear("encoder_attn.q_proj"),
    out: await w.linear("encoder_attn.out_proj"),
  },
  mlp: await readMlp(w),
});

export function network(weights: Weights, config: NetworkConfig) {
  const layers = <W>(path: string, length: number, read: (w: BlockReader) => Promise<W>) =>
    Array.from({ length }, (_, i) => weights.block("", `${path}.layers.${i}`, read));
  const blocks = {
    stem: weights.block("", ENCODER, readStem),
    encoderLayers: layers(ENCODER, config.encoder_layers, readEncoderLayer),
    encoderNorm: weights.block("", `${ENCODER}.layer_norm`, (w) => w.layerNorm("")),
    crossKv: layers(DECODER, config.decoder_layers, (w) => w.linear(...CROSS_KV)),
    embedding: weights.block("", EMBEDDING, (w) => w.linear("")),
    positions: weights.block("", `${DECODER}.embed_positions`, (w) => w.table("weight")),
    decoderLayers: layers(DECODER, config.decoder_layers, readDecoderLayer),
    decoderNorm: weights.block("", `${DECODER}.layer_norm`, (w) => w.layerNorm("")),
  };
  // A probe finds every family's logits under one name.
  const head = { ...outputHead(weights, HEAD, config.tied ? blocks.embedding : undefined), name: "lm_head" };
  return { ...blocks, config, head };
}

type Network = ReturnType<typeof network>;

/** features: [frames, bands]. Returns [frames / 2, width]. */
function stem(ops: Ops, w: WeightsOf<typeof readStem>, features: Tensor): Tensor {
  const alongTime = { size: [1, features.rows], kernel: [1, 3], padding: [0, 1] } as const;
  const x = ops.linear(ops.unfold(features, { ...alongTime, stride: 1 }), w.conv1, { gelu: true });
  return ops.linear(ops.unfold(x, { ...alongTime, stride: 2 }), w.conv2, { gelu: true, residual: w.positions });
}

/** Fills each decoder layer's `memory` with its cross-attention's keys and values, side by side. */
export async function encode(context: ForwardContext, model: Network, features: Tensor, memory: readonly Tensor[]) {
  const { ops } = context;
  let x = await context.runBlock(model.stem, features, (w, x) => stem(ops, w, x));
  const attending = { heads: model.config.encoder_heads, span: x.rows };
  for (const block of model.encoderLayers) {
    x = await context.runBlock(block, x, (w, x) => encoderLayer(ops, w, x, attending));
  }
  x = await context.runBlock(model.encoderNorm, x, (w, x) => ops.layerNorm(x, w, EPS, "f32"));
  for (const [i, block] of model.crossKv.entries()) {
    const keysAndValues = ops.linear(x, await context.weights(block));
    ops.copy(keysAndValues, memory[i] as Tensor);
    await context.endBlock(`${block.name}.encoder_attn`, keysAndValues);
    ops.free(keysAndValues);
  }
}

interface Attended {
  readonly headDim: number;
  /** Each token's query, key and value side by side, so that the projection can write straight into it. */
  readonly cache: Tensor;
  readonly position: number;
  readonly memory: Tensor;
}

/** x: [tokens, width] */
function decoderLayer(ops: Ops, w: WeightsOf<typeof readDecoderLayer>, x: Tensor, to: Attended): Tensor {
  const { headDim, cache, position, memory } = to;
  const into = sliceRows(cache, position, x.rows);
  const [q] = chunkCols(ops.linear(ops.layerNorm(x, w.self.norm, EPS), w.self.qkv, { into }), 3);
  const [, keys, values] = chunkCols(sliceRows(cache, 0, position + x.rows), 3);
  const mixed = ops.linear(ops.attention(q, keys, values, { headDim, position }), w.self.out, { residual: x });

  const query = forAttention(ops, ops.linear(ops.layerNorm(mixed, w.cross.norm, EPS), w.cross.q), memory.type);
  const heard = ops.attention(query, ...chunkCols(memory, 2), { headDim });
  return mlp(ops, w.mlp, ops.linear(heard, w.cross.out, { residual: mixed }));
}

/** The decoder, attending to one window. */
export function decoderFor(gpu: Gpu, model: Network, memory: readonly Tensor[]): LanguageModel {
  const { width, decoder_heads, context: contextLength } = model.config;
  return {
    contextLength,
    embed: (context, tokens) => context.embed(model.embedding, tokens),
    startSequence(_, capacity) {
      const [caches, buffers] = gpu.owning(() => model.decoderLayers.map(() => gpu.persistent(capacity, 3 * width)));
      let position = 0;
      return {
        async predict(context, embeddings, logitRows) {
          const { ops } = context;
          const places = sliceRows(await context.weights(model.positions), position, embeddings.rows);
          let x = ops.weightedSum([embeddings, 1], [places, 1]);
          ops.free(embeddings);
          for (const [i, block] of model.decoderLayers.entries()) {
            const to = { headDim: width / decoder_heads, position, cache: caches[i], memory: memory[i] } as Attended;
            x = await context.runBlock(block, x, (w, x) => decoderLayer(ops, w, x, to));
          }
          position += x.rows;
          const last = sliceRows(x, x.rows - logitRows, logitRows);
          const normed = ops.layerNorm(last, await context.weights(model.decoderNorm), EPS);
          return context.runBlock(model.head, normed, (w, x) => ops.linear(x, w));
        },
        truncate(length) {
          position = length;
          return true;
        },
        dispose: () => gpu.destroyBuffers(buffers),
      };
    },
  };
}
