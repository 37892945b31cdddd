// Makes a chat model of an embedding, some layers and a final norm.
import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Layout } from "../../model/layers.ts";
import { outputHead } from "../../model/output-head.ts";
import type { Block } from "../../model/weights.ts";
import type { Linear, Ops, Tokens } from "../../ops/ops.ts";
import type { ModelParts } from "../family.ts";
import type { ChatModel } from "../language-model.ts";
import { type LayerContext, normOf } from "./attention.ts";
import { type AttentionSettings, attentionSettings, type ModelConfig } from "./config.ts";
import { type CachePosition, KvCache, wholeText } from "./kv-cache.ts";

const HEAD = "lm_head";

export interface Network {
  readonly embedding: Block<Linear>;
  /** Whether any layer keeps a state, and not a row for each token. */
  readonly recurrent?: boolean;
  /** In place of a look-up in `embedding` alone. */
  embed?(context: ForwardContext, tokens: Tokens): Promise<Tensor>;
  /** Frees x, and returns what the head takes for its last `rows` tokens. */
  finalStates(context: ForwardContext, x: Tensor, steps: readonly LayerContext[], rows: number): Promise<Tensor>;
}

export const bodyOf = (config: ModelConfig): string => config.body ?? "model";

export const layoutOf = (
  config: ModelConfig,
  stacks: Layout["stacks"],
  ...embeddings: [string, ...string[]]
): Layout => ({
  components: [""],
  embeddings,
  tied: config.tied ? { [HEAD]: embeddings[0] } : {},
  stacks,
});

/** One for each layer. */
export const layerContexts = (
  config: ModelConfig,
  layers: readonly AttentionSettings[],
  at: CachePosition,
): LayerContext[] => layers.map((settings, layer) => ({ config, layer, settings, at, unread: 0 }));

/** Runs each block as `layer` does. The last gives only its last `rows` tokens. */
export async function runLayers<W>(
  context: ForwardContext,
  blocks: readonly Block<W>[],
  layer: (ops: Ops, w: W, x: Tensor, step: LayerContext) => Tensor,
  embeddings: Tensor,
  { steps, rows }: { steps: readonly LayerContext[]; rows: number },
): Promise<Tensor> {
  let x = embeddings;
  for (const [i, block] of blocks.entries()) {
    const step = { ...(steps[i] as LayerContext), unread: i + 1 < blocks.length ? 0 : x.rows - rows };
    x = await context.runBlock(block, x, (w, x) => layer(context.ops, w, x, step));
  }
  return x;
}

export async function finalNorm(context: ForwardContext, config: ModelConfig, block: Block<Tensor>, x: Tensor) {
  const norm = normOf(config, await context.weights(block));
  return context.ops.rmsNorm(x, norm.weight, norm.eps, norm);
}

export async function scaledEmbeddings(context: ForwardContext, table: Block<Linear>, tokens: Tokens, scale = 1) {
  const x = await context.embed(table, tokens);
  if (scale === 1) return x;
  const scaled = context.ops.weightedSum([x, scale], [x, 0]);
  context.ops.free(x);
  return scaled;
}

/** It adds the head's block, so the network's own must have been named. */
export function chatModel({ gpu, weights, config }: ModelParts<ModelConfig>, network: Network): ChatModel {
  const { embedding, finalStates } = network;
  const { embed = (context, tokens) => scaledEmbeddings(context, embedding, tokens, config.embedding_scale) } = network;
  const head = { ...outputHead(weights, HEAD, config.tied ? embedding : undefined), scale: config.logit_scale };
  const layers = attentionSettings(config);

  function logits(ops: Ops, w: Linear, x: Tensor): Tensor {
    const plain = ops.linear(x, w, { scale: head.scale });
    return config.logit_cap ? ops.softCap(plain, config.logit_cap) : plain;
  }
  return {
    contextLength: config.context,
    get vocabulary() {
      return weights.layers.get(HEAD)?.tokenRows?.vocabulary ?? config.vocabulary;
    },
    shortLength: config.long_rope?.after,
    grows: true,
    embed,
    head,
    startSequence(_, capacity) {
      const kvCache = new KvCache(gpu, layers, capacity);
      return {
        async predict(context, embeddings, rows) {
          const steps = layerContexts(config, layers, kvCache.advance(context.ops, embeddings.rows));
          const last = await finalStates(context, embeddings, steps, rows);
          return context.runBlock(head, last, (w, x) => logits(context.ops, w, x));
        },
        truncate: (length) => kvCache.truncate(length),
        resume: (ops, length, capacity) => kvCache.resume(ops, length, capacity),
        ...(network.recurrent && { checkpoint: (ops: Ops, name: string) => kvCache.checkpoint(ops, name) }),
        dispose: () => kvCache.dispose(),
      };
    },
    async finalStates(context, tokens, rows) {
      const embeddings = await embed(context, tokens);
      return finalStates(
        context,
        embeddings,
        layerContexts(config, layers, wholeText(context.ops, layers, tokens.length)),
        rows,
      );
    },
  };
}
