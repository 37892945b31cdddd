// Makes a chat model of an embedding, some layers and a final norm.
import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Layout } from "../../model/layers.ts";
import { outputHead } from "../../model/output-head.ts";
import type { Block } from "../../model/weights.ts";
import type { Linear, Ops, Tokens } from "../../ops/ops.ts";
import type { ModelParts } from "../family.ts";
import type { ChatModel } from "../language-model.ts";
import { normOf, type Step } from "./attention.ts";
import { type AttentionSettings, attentionSettings, type ModelConfig } from "./config.ts";
import { History, type Place, wholeText } from "./history.ts";

const HEAD = "lm_head";

export interface Network {
  readonly embedding: Block<Linear>;
  /** Whether any layer keeps a state, and not a row for each token. */
  readonly recurrent?: boolean;
  /** In place of a look-up in `embedding` alone. */
  embed?(context: ForwardContext, tokens: Tokens): Promise<Tensor>;
  /** Frees x, and returns what the head takes for its last `rows` tokens. */
  finalStates(context: ForwardContext, x: Tensor, steps: readonly Step[], rows: number): Promise<Tensor>;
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
export const stepsAt = (config: ModelConfig, layers: readonly AttentionSettings[], at: Place): Step[] =>
  layers.map((settings, layer) => ({ config, layer, settings, at, unread: 0 }));

/** Runs each block as `layer` does. The last gives only its last `rows` tokens. */
export async function runLayers<W>(
  context: ForwardContext,
  blocks: readonly Block<W>[],
  layer: (ops: Ops, w: W, x: Tensor, step: Step) => Tensor,
  embeddings: Tensor,
  { steps, rows }: { steps: readonly Step[]; rows: number },
): Promise<Tensor> {
  let x = embeddings;
  for (const [i, block] of blocks.entries()) {
    const step = { ...(steps[i] as Step), unread: i + 1 < blocks.length ? 0 : x.rows - rows };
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
  const scaled = context.ops.blend([x, scale], [x, 0]);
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
    embed,
    head,
    startSequence(_, capacity) {
      const history = new History(gpu, layers, capacity);
      return {
        async predict(context, embeddings, rows) {
          const steps = stepsAt(config, layers, history.advance(context.ops, embeddings.rows));
          const last = await finalStates(context, embeddings, steps, rows);
          return context.runBlock(head, last, (w, x) => logits(context.ops, w, x));
        },
        truncate: (length) => history.truncate(length),
        resume: (ops, length, capacity) => history.resume(ops, length, capacity),
        ...(network.recurrent && { checkpoint: (ops: Ops, name: string) => history.checkpoint(ops, name) }),
        dispose: () => history.dispose(),
      };
    },
    async finalStates(context, tokens, rows) {
      const embeddings = await embed(context, tokens);
      return finalStates(
        context,
        embeddings,
        stepsAt(config, layers, wholeText(context.ops, layers, tokens.length)),
        rows,
      );
    },
  };
}
