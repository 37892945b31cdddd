// GPT-2: learnt positions in place of RoPE, layer norms, and an MLP with no gate.
import type { Tensor } from "../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../model/block-reader.ts";
import type { Ops } from "../ops/ops.ts";
import { TRANSFORMER_OPS } from "../ops/tunables.ts";
import { type LayerContext, readRows, selfAttention, splitHeads } from "./decoder/attention.ts";
import type { ModelConfig } from "./decoder/config.ts";
import { chatModel, layoutOf, runLayers } from "./decoder/model.ts";
import type { Family } from "./family.ts";
import type { ChatModel } from "./language-model.ts";

const [WORDS, POSITIONS] = ["transformer.wte", "transformer.wpe"];

const readLayer = async (w: BlockReader) => ({
  attentionNorm: await w.layerNorm("ln_1"),
  qkv: await w.linear("attn.c_attn"),
  out: await w.linear("attn.c_proj"),
  mlpNorm: await w.layerNorm("ln_2"),
  up: await w.linear("mlp.c_fc"),
  down: await w.linear("mlp.c_proj"),
});

/** x: [tokens, width] */
function layer(ops: Ops, w: WeightsOf<typeof readLayer>, x: Tensor, step: LayerContext): Tensor {
  const { eps } = step.config;
  const qkv = ops.linear(ops.layerNorm(x, w.attentionNorm, eps), w.qkv);
  const attended = selfAttention(ops, splitHeads(qkv, step.settings), step);
  const mixed = ops.linear(attended, w.out, { residual: readRows(x, step) });
  const hidden = ops.linear(ops.layerNorm(mixed, w.mlpNorm, eps), w.up, { gelu: "tanh" });
  return ops.linear(hidden, w.down, { residual: mixed });
}

export const gpt2: Family<ChatModel, ModelConfig> = {
  tunedOps: TRANSFORMER_OPS,
  layout: (config) => layoutOf(config, [], WORDS, POSITIONS),
  build(parts) {
    const { weights, config } = parts;
    const embedding = weights.block("", WORDS, (w) => w.linear(""));
    const positions = weights.block("", POSITIONS, (w) => w.linear(""));
    const layers = Array.from({ length: config.layers }, (_, i) => weights.block("", `transformer.h.${i}`, readLayer));
    const norm = weights.block("", "transformer.ln_f", (w) => w.layerNorm(""));
    return chatModel(parts, {
      embedding,
      async finalStates(context, words, steps, rows) {
        const { ops } = context;
        const first = (steps[0] as LayerContext).at.position;
        const places = await context.embed(
          positions,
          Array.from({ length: words.rows }, (_, i) => first + i),
        );
        const x = ops.weightedSum([words, 1], [places, 1]);
        for (const term of [words, places]) ops.free(term);
        const last = await runLayers(context, layers, layer, x, { steps, rows });
        return ops.layerNorm(last, await context.weights(norm), config.eps, "f32");
      },
    });
  },
};
