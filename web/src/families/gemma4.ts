// Gemma 4's dense models. To Gemma 3's layer they add an input of its own, and later layers may share earlier ones' keys.
import { sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { ForwardContext } from "../model/context.ts";
import type { Ops, Tokens } from "../ops/ops.ts";
import { TRANSFORMER_OPS } from "../ops/tunables.ts";
import {
  attend,
  type LayerContext,
  normOf,
  readRows,
  rotationFor,
  selfAttention,
  splitHeads,
} from "./decoder/attention.ts";
import { skipping } from "./decoder/kv-cache.ts";
import { bodyOf, chatModel, finalNorm, layoutOf, scaledEmbeddings } from "./decoder/model.ts";
import type { Family } from "./family.ts";
import type { ChatModel } from "./language-model.ts";
import { addBranch, afterAttention, type DecoderConfig, GATE_AND_UP, QKV, readLayer } from "./llama.ts";

export interface Gemma4Config extends DecoderConfig {
  /** For each layer, the one whose keys and values it attends to. */
  readonly cache_of: readonly number[];
  /** The layers that make their keys and their values with one projection. */
  readonly keys_are_values: readonly number[];
  /** The width of each layer's own input, or 0. */
  readonly layer_input: number;
}

function projectionsOf(config: Gemma4Config, layer: number): string[] {
  if (config.cache_of[layer] !== layer) return QKV.slice(0, 1);
  return config.keys_are_values.includes(layer) ? QKV.slice(0, 2) : QKV;
}

const readOwnInput = async (w: BlockReader) => ({
  gate: await w.linear("per_layer_input_gate"),
  out: await w.linear("per_layer_projection"),
  norm: await w.vector("post_per_layer_input_norm.weight"),
});

const readGemmaLayer = async (w: BlockReader, config: Gemma4Config, layer: number) => ({
  ...(await readLayer(w, config, projectionsOf(config, layer))),
  ownInput: config.layer_input ? await readOwnInput(w) : undefined,
  scalar: await w.vector("layer_scalar"),
});

type LayerWeights = WeightsOf<typeof readGemmaLayer>;

function attention(ops: Ops, c: Gemma4Config, w: LayerWeights, x: Tensor, step: LayerContext): Tensor {
  const { layer, settings, at } = step;
  const projected = ops.linear(x, w.qkv, { norm: normOf(c, w.attentionNorm) });
  const owner = c.cache_of[layer] as number;
  if (owner !== layer) {
    const into = ops.empty(x.rows, projected.cols, { type: ops.attentionType() });
    const q = ops.rope(projected, rotationFor(step, { norm: w.qNorm }), into);
    return attend(ops, q, at.cache(owner, settings), settings, at);
  }
  const width = settings.kv_heads * settings.head_dim;
  const k = sliceCols(projected, projected.cols - width, width);
  const heads = c.keys_are_values.includes(layer)
    ? { q: sliceCols(projected, 0, projected.cols - width), k, v: k }
    : splitHeads(projected, settings);
  return selfAttention(ops, heads, step, { norm: w.qNorm, keyNorm: w.kNorm, normsValues: true });
}

/** x: [tokens, width]. `inputs` has every layer's own input, for the tokens that are read. */
function layer(ops: Ops, c: Gemma4Config, w: LayerWeights, x: Tensor, inputs: Tensor, step: LayerContext): Tensor {
  const out = afterAttention(ops, c, w, readRows(x, step), attention(ops, c, w, x, step));
  if (!w.ownInput) return ops.scaleBy(out, w.scalar);
  const factor = sliceCols(inputs, step.layer * c.layer_input, c.layer_input);
  const gated = ops.linear(out, w.ownInput.gate, { gelu: "tanh", factor });
  return ops.scaleBy(addBranch(ops, c, out, gated, w.ownInput.out, w.ownInput.norm), w.scalar);
}

const lastRows = (x: Tensor, rows: number): Tensor => sliceRows(x, x.rows - rows, rows);

export const gemma4: Family<ChatModel, Gemma4Config> = {
  tunedOps: TRANSFORMER_OPS,
  layout(config) {
    const body = bodyOf(config);
    const projections = config.cache_of.map((_, i) => projectionsOf(config, i).map((name) => `layers.${i}.${name}`));
    return layoutOf(config, [...projections, GATE_AND_UP], `${body}.embed_tokens`, `${body}.embed_tokens_per_layer`);
  },
  build(parts) {
    const { weights, config } = parts;
    const body = bodyOf(config);
    const embedding = weights.block("", `${body}.embed_tokens`, (w) => w.linear(""));
    const perLayer = config.layer_input > 0 && {
      table: weights.block("", `${body}.embed_tokens_per_layer`, (w) => w.linear("")),
      projection: weights.block("", body, async (w) => ({
        linear: await w.linear("per_layer_model_projection"),
        norm: await w.vector("per_layer_projection_norm.weight"),
      })),
    };
    const layers = config.cache_of.map((_, i) =>
      weights.block("", `${body}.layers.${i}`, (w) => readGemmaLayer(w, config, i)),
    );
    const norm = weights.block("", `${body}.norm`, (w) => w.vector("weight"));
    const inputCols = config.layers * config.layer_input;
    const lastOwner = Math.max(...config.cache_of);

    /** The layers' own inputs, and then the usual embeddings. */
    async function embed(context: ForwardContext, tokens: Tokens): Promise<Tensor> {
      const { ops } = context;
      const x = await scaledEmbeddings(context, embedding, tokens, config.embedding_scale);
      if (!perLayer) return x;
      const found = await context.embed(perLayer.table, tokens);
      const w = await context.weights(perLayer.projection);
      const projected = ops.linear(x, w.linear, { scale: x.cols ** -0.5 });
      const eachLayer = { angles: undefined, headDim: config.layer_input, pairs: "halves", eps: config.eps } as const;
      const normed = ops.rope(projected, { ...eachLayer, norm: w.norm });
      const both = ops.empty(x.rows, inputCols + x.cols);
      ops.weightedSum(
        [found, Math.sqrt(config.layer_input / 2)],
        [normed, Math.SQRT1_2],
        sliceCols(both, 0, inputCols),
      );
      ops.copy(x, sliceCols(both, inputCols, x.cols));
      return both;
    }

    return chatModel(parts, {
      embedding,
      embed: (context, tokens) => context.ops.scopeAsync(() => embed(context, tokens)),
      async finalStates(context, both, steps, rows) {
        const { ops } = context;
        const width = both.cols - inputCols;
        let x = ops.copy(sliceCols(both, inputCols, width), ops.empty(both.rows, width));
        for (const [i, block] of layers.entries()) {
          // Once the last keys and values are made, only the tokens that are read go on.
          const { at, ...rest } = steps[i] as LayerContext;
          const step = { ...rest, at: skipping(at, both.rows - x.rows), unread: i < lastOwner ? 0 : x.rows - rows };
          const inputs = lastRows(both, x.rows - step.unread);
          x = await context.runBlock(block, x, (w, x) => layer(ops, config, w, x, inputs, step));
        }
        ops.free(both);
        return finalNorm(context, config, norm, x);
      },
    });
  },
};
