// Z-Image's transformer. The picture and the caption are each refined alone, and then pass through its layers together.

import { chunkCols, roundUp, runs, type SplitTensor, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../../model/block-reader.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Block, Weights } from "../../model/weights.ts";
import type { Linear, Ops, Size } from "../../ops/ops.ts";
import { aroundAttention, type ChunkAttention } from "../diffusion/attention.ts";
import { anglesAt, gridPlaces, type PositionIds, type RopeConfig, sinusoid } from "../diffusion/embeddings.ts";

export interface TransformerConfig extends RopeConfig {
  /** Of a token, which is 2 x 2 latent pixels. */
  readonly channels: number;
  readonly layers: number;
  readonly refiner_layers: number;
  readonly mlp_width: number;
  /** diffusers has angles for this many positions on each axis, so the packer limits the prompt's length. */
  readonly rope_lengths: readonly number[];
  readonly time_scale: number;
  readonly eps: number;
}

export const GATE_AND_UP = ["feed_forward.w1", "feed_forward.w3"];
// diffusers fixes these, outside the config.
const PADDED_TO = 32;
const HEAD_NORM_EPS = 1e-5;
const FINAL_NORM_EPS = 1e-6;

const readInputs = async (w: BlockReader) => ({
  time1: await w.linear("t_embedder.mlp.0"),
  time2: await w.linear("t_embedder.mlp.2"),
  embedder: await w.linear("all_x_embedder.2-1"),
  pad: await w.vector("x_pad_token"),
});

const readCaptionInputs = async (w: BlockReader) => ({
  norm: await w.vector("cap_embedder.0.weight"),
  embedder: await w.linear("cap_embedder.1"),
  pad: await w.vector("cap_pad_token"),
});

const readLayer = async (w: BlockReader) => ({
  modulation: w.has("adaLN_modulation.0.bias") ? await w.linear("adaLN_modulation.0") : undefined,
  norms: {
    beforeAttention: await w.vector("attention_norm1.weight"),
    afterAttention: await w.vector("attention_norm2.weight"),
    beforeMlp: await w.vector("ffn_norm1.weight"),
    afterMlp: await w.vector("ffn_norm2.weight"),
  },
  q: await w.linear("attention.to_q"),
  k: await w.linear("attention.to_k"),
  v: await w.linear("attention.to_v"),
  qNorm: w.has("attention.norm_q.weight") ? await w.vector("attention.norm_q.weight") : undefined,
  kNorm: w.has("attention.norm_k.weight") ? await w.vector("attention.norm_k.weight") : undefined,
  out: await w.linear("attention.to_out.0"),
  gateAndUp: await w.linear(...GATE_AND_UP),
  down: await w.linear("feed_forward.w2"),
});

const readOutput = async (w: BlockReader) => ({
  modulation: await w.linear("adaLN_modulation.1"),
  out: await w.linear("linear"),
});

type Layer = WeightsOf<typeof readLayer>;

export function transformer(weights: Weights, config: TransformerConfig) {
  const repeat = (count: number, path: string) =>
    Array.from({ length: count }, (_, i) => weights.block("transformer", `${path}.${i}`, readLayer));
  return {
    config,
    inputs: weights.block("transformer", "", readInputs),
    noiseRefiner: repeat(config.refiner_layers, "noise_refiner"),
    layers: repeat(config.layers, "layers"),
    output: weights.block("transformer", "all_final_layer.2-1", readOutput),
    // These run once a picture and not once a step, so they come last, where they are the first to be evicted.
    captionInputs: weights.block("transformer", "", readCaptionInputs),
    contextRefiner: repeat(config.refiner_layers, "context_refiner"),
  };
}

export type Transformer = ReturnType<typeof transformer>;

/** The time scales what goes into each branch and gates what comes out, so all of it folds into the norms' weights. */
function modulatedNorms(ops: Ops, { modulation, norms }: Layer, time: Tensor | undefined): Layer["norms"] {
  if (!modulation || !time) return norms;
  const [attentionScale, attentionGate, mlpScale, mlpGate] = chunkCols(ops.linear(time, modulation), 4);
  return {
    beforeAttention: ops.modulate(norms.beforeAttention, { by: attentionScale, as: "scale" }),
    afterAttention: ops.modulate(norms.afterAttention, { by: attentionGate, as: "gate" }),
    beforeMlp: ops.modulate(norms.beforeMlp, { by: mlpScale, as: "scale" }),
    afterMlp: ops.modulate(norms.afterMlp, { by: mlpGate, as: "gate" }),
  };
}

/** Attention and then the MLP, each with a norm on either side. x: [tokens, width] */
function layer(ops: Ops, { eps }: TransformerConfig, w: Layer, x: Tensor, attention: ChunkAttention) {
  const { norms } = w;
  const h = ops.rmsNorm(x, norms.beforeAttention, eps);
  ops.scope(() => attention.add(ops.linear(h, w.k), w.kNorm, ops.linear(h, w.v)));
  return () => {
    const mixed = ops.scope(() => {
      const attended = ops.scope(() => attention.attend(ops.linear(h, w.q), w.qNorm));
      return ops.rmsNorm(ops.linear(attended, w.out), norms.afterAttention, eps, { residual: x });
    });
    const hidden = ops.swiglu(mixed, w.gateAndUp, { norm: { weight: norms.beforeMlp, eps } });
    return ops.rmsNorm(ops.linear(hidden, w.down), norms.afterMlp, eps, { residual: mixed });
  };
}

async function runLayers(
  context: ForwardContext,
  c: TransformerConfig,
  blocks: readonly Block<Layer>[],
  input: SplitTensor,
  { angles, time }: { readonly angles: Tensor; readonly time?: Tensor },
): Promise<SplitTensor> {
  const { ops } = context;
  let x = input;
  for (const block of blocks) {
    x = await context.runBlock(block, x, (w, all) => {
      const timed = { ...w, norms: modulatedNorms(ops, w, time) };
      return aroundAttention(ops, { angles, eps: HEAD_NORM_EPS }, all, (x, attention) =>
        layer(ops, c, timed, x, attention),
      );
    });
  }
  return x;
}

/** The first `count` rows. */
function leading({ parts }: SplitTensor, count: number): Tensor[] {
  let left = count;
  return parts.flatMap((part) => {
    const rows = Math.min(left, part.rows);
    left -= rows;
    return rows ? [sliceRows(part, 0, rows)] : [];
  });
}

/** Embeds tokens and adds pads, which are attended to like any other. A buffer holds whatever a layer makes of a chunk. */
function embedInChunks(ops: Ops, c: TransformerConfig, w: { embedder: Linear; pad: Tensor }, tokens: Tensor) {
  const parts = runs(roundUp(tokens.rows, PADDED_TO), ops.rowsThatFit(c.mlp_width)).map(({ first, count }) => {
    const chunk = ops.empty(count, w.pad.cols);
    const real = Math.max(0, Math.min(count, tokens.rows - first));
    if (real < count) ops.copy({ ...w.pad, rows: count - real, stride: 0 }, sliceRows(chunk, real, count - real));
    if (real) ops.linear(sliceRows(tokens, first, real), w.embedder, { into: sliceRows(chunk, 0, real) });
    return chunk;
  });
  return { parts };
}

/** The picture's tokens and then the caption's. In time, the caption counts from 1 and the picture follows it. */
function placesOf(grid: Size, captionTokens: number): { picture: PositionIds[]; caption: PositionIds[] } {
  const captionLength = roundUp(captionTokens, PADDED_TO);
  const cells = gridPlaces(captionLength + 1, grid);
  return {
    picture: Array.from({ length: roundUp(cells.length, PADDED_TO) }, (_, i) => cells[i] ?? [0, 0, 0]),
    caption: Array.from({ length: captionLength }, (_, i) => [i + 1, 0, 0]),
  };
}

/** All that the steps of one picture share. */
export interface Conditioning {
  readonly caption: SplitTensor;
  /** For the picture's tokens and then the caption's. */
  readonly angles: Tensor;
}

/** Refines the caption, which does not depend on the time. text: [tokens, the text encoder's width] */
export async function condition(
  context: ForwardContext,
  model: Transformer,
  text: Tensor,
  grid: Size,
): Promise<Conditioning> {
  const { ops } = context;
  const { config: c } = model;
  const places = placesOf(grid, text.rows);
  const angles = anglesAt(ops, c, [...places.picture, ...places.caption], Math.fround);

  const inputs = await context.weights(model.captionInputs);
  const x = ops.scope(() => embedInChunks(ops, c, inputs, ops.rmsNorm(text, inputs.norm, c.eps)));
  await context.endBlock("transformer.cap_embedder", { parts: leading(x, text.rows) });
  const own = sliceRows(angles, places.picture.length, places.caption.length);
  return { caption: await runLayers(context, c, model.contextRefiner, x, { angles: own }), angles };
}

/** The velocity of the latents, towards noise. `progress` is 0 for noise and 1 for a picture. latents: [tokens, channels] */
export async function velocity(
  context: ForwardContext,
  model: Transformer,
  latents: Tensor,
  { caption, angles, progress }: Conditioning & { readonly progress: number },
): Promise<Tensor> {
  const { ops } = context;
  const { config: c } = model;

  const inputs = await context.weights(model.inputs);
  const waves = sinusoid(ops, progress * c.time_scale, inputs.time1.matrix.cols);
  const hiddenTime = ops.linear(waves, inputs.time1, { silu: true });
  // The layers take the time as it is, and the output takes its SiLU.
  const [time, outputTime] = [
    ops.linear(hiddenTime, inputs.time2),
    ops.linear(hiddenTime, inputs.time2, { silu: true }),
  ];
  let x: SplitTensor = embedInChunks(ops, c, inputs, latents);
  await context.endBlock("transformer.all_x_embedder.2-1", { parts: leading(x, latents.rows) });

  const own = sliceRows(angles, 0, roundUp(latents.rows, PADDED_TO));
  x = await runLayers(context, c, model.noiseRefiner, x, { angles: own, time });
  // A layer frees its input, and the next step needs the caption again.
  const copies = caption.parts.map((part) => ops.copy(part, ops.empty(part.rows, part.cols)));
  x = await runLayers(context, c, model.layers, { parts: [...x.parts, ...copies] }, { angles, time });

  const output = await context.weights(model.output);
  const scale = ops.linear(outputTime, output.modulation);
  const constant = (value: number, cols: number) => ops.upload(new Float32Array(cols).fill(value), 1, cols);
  // The model predicts the way towards the picture.
  const [shift, factor] = [constant(0, scale.cols), constant(-1, latents.cols)];
  const result = ops.empty(latents.rows, latents.cols);
  let filled = 0;
  for (const part of leading(x, latents.rows)) {
    const into = sliceRows(result, filled, part.rows);
    const normed = () => ops.modulatedNorm(part, { scale, shift }, FINAL_NORM_EPS);
    ops.scope(() => void ops.linear(normed(), output.out, { factor, into }));
    filled += part.rows;
  }
  await context.endBlock(model.output.name, result);
  return result;
}
