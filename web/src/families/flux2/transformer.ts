// FLUX.2's transformer. Tokens travel in chunks: the text's first, then the picture's, then each reference's.

import { chunkCols, type SplitTensor, sliceCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../../model/block-reader.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Weights } from "../../model/weights.ts";
import type { Ops, Size } from "../../ops/ops.ts";
import { aroundAttention, type ChunkAttention } from "../diffusion/attention.ts";
import { anglesAt, gridPlaces, type RopeConfig, sinusoid } from "../diffusion/embeddings.ts";
import { type Chunk, chunksOf } from "./chunks.ts";

export interface TransformerConfig extends RopeConfig {
  readonly channels: number;
  readonly double_blocks: number;
  readonly single_blocks: number;
  readonly mlp_width: number;
  readonly time_channels: number;
  readonly eps: number;
}

const readInputs = async (w: BlockReader) => ({
  time1: await w.linear("time_guidance_embed.timestep_embedder.linear_1"),
  time2: await w.linear("time_guidance_embed.timestep_embedder.linear_2"),
  textModulation: await w.linear("double_stream_modulation_txt.linear"),
  imageModulation: await w.linear("double_stream_modulation_img.linear"),
  singleModulation: await w.linear("single_stream_modulation.linear"),
  text: await w.linear("context_embedder"),
  image: await w.linear("x_embedder"),
});

const readStream = async (
  w: BlockReader,
  projection: (of: string) => string,
  out: string,
  norm: string,
  ff: string,
) => ({
  q: await w.linear(`attn.${projection("q")}`),
  k: await w.linear(`attn.${projection("k")}`),
  v: await w.linear(`attn.${projection("v")}`),
  qNorm: await w.vector(`attn.${norm}_q.weight`),
  kNorm: await w.vector(`attn.${norm}_k.weight`),
  out: await w.linear(`attn.${out}`),
  mlpIn: await w.linear(`${ff}.linear_in`),
  mlpOut: await w.linear(`${ff}.linear_out`),
});

const readDouble = async (w: BlockReader) => ({
  text: await readStream(w, (of) => `add_${of}_proj`, "to_add_out", "norm_added", "ff_context"),
  image: await readStream(w, (of) => `to_${of}`, "to_out.0", "norm", "ff"),
});

const readSingle = async (w: BlockReader) => ({
  fused: await w.linear("attn.to_qkv_mlp_proj"),
  qNorm: await w.vector("attn.norm_q.weight"),
  kNorm: await w.vector("attn.norm_k.weight"),
  out: await w.linear("attn.to_out"),
});

const readOutput = async (w: BlockReader) => ({
  modulation: await w.linear("norm_out.linear"),
  out: await w.linear("proj_out"),
});

export function transformer(weights: Weights, config: TransformerConfig) {
  const repeat = <T>(count: number, path: string, read: (w: BlockReader) => Promise<T>) =>
    Array.from({ length: count }, (_, i) => weights.block("transformer", `${path}.${i}`, read));
  return {
    config,
    inputs: weights.block("transformer", "", readInputs),
    double: repeat(config.double_blocks, "transformer_blocks", readDouble),
    single: repeat(config.single_blocks, "single_transformer_blocks", readSingle),
    output: weights.block("transformer", "", readOutput),
  };
}

export type Transformer = ReturnType<typeof transformer>;

/** [1, width] each */
interface Modulation {
  readonly shift: Tensor;
  readonly scale: Tensor;
  readonly gate: Tensor;
}

function modulation(packed: Tensor): Modulation {
  const [shift, scale, gate] = chunkCols(packed, 3);
  return { shift, scale, gate };
}

/** Each stream has its own weights, and they meet in attention. x: [tokens, width] */
function doubleBlock(
  ops: Ops,
  c: TransformerConfig,
  w: WeightsOf<typeof readStream>,
  x: Tensor,
  packed: Tensor,
  attention: ChunkAttention,
) {
  const [mod, mlp] = chunkCols(packed, 2).map(modulation) as [Modulation, Modulation];
  const h = ops.modulatedNorm(x, mod, c.eps);
  ops.scope(() => attention.add(ops.linear(h, w.k), w.kNorm, ops.linear(h, w.v)));
  return () => {
    const attended = ops.scope(() => attention.attend(ops.linear(h, w.q), w.qNorm));
    const mixed = ops.linear(attended, w.out, { factor: mod.gate, residual: x });
    const hidden = ops.swiglu(ops.modulatedNorm(mixed, mlp, c.eps), w.mlpIn);
    return ops.linear(hidden, w.mlpOut, { factor: mlp.gate, residual: mixed });
  };
}

/** Attention and the MLP side by side, between two fused layers. x: [tokens, width] */
function singleBlock(
  ops: Ops,
  c: TransformerConfig,
  w: WeightsOf<typeof readSingle>,
  x: Tensor,
  mod: Modulation,
  attention: ChunkAttention,
) {
  const width = x.cols;
  const h = ops.modulatedNorm(x, mod, c.eps);
  const [q, k, v, swiglu] = ops.project(h, w.fused, [width, width, width, { swiglu: c.mlp_width }]);
  ops.scope(() => attention.add(k(), w.kNorm, v()));
  return () => {
    const both = ops.empty(x.rows, width + c.mlp_width);
    ops.scope(() => void attention.attend(q(), w.qNorm, sliceCols(both, 0, width)));
    swiglu({ into: sliceCols(both, width, c.mlp_width) });
    return ops.linear(both, w.out, { factor: mod.gate, residual: x });
  };
}

/** One single-stream block, over every chunk. */
export function singleStream(
  ops: Ops,
  c: TransformerConfig,
  w: WeightsOf<typeof readSingle>,
  angles: Tensor,
  all: SplitTensor,
  packed: Tensor,
): SplitTensor {
  const mod = modulation(packed);
  return aroundAttention(ops, { angles, eps: c.eps }, all, (x, attention) => singleBlock(ops, c, w, x, mod, attention));
}

const TIME_BETWEEN_PICTURES = 10;

/** RoPE's angles, for the text, the picture and each reference. The axes are (time, row, column, place in the text). */
export function positions(ops: Ops, c: TransformerConfig, text: number, grids: readonly Size[]): Tensor {
  return anglesAt(ops, c, [
    ...Array.from({ length: text }, (_, token) => [0, 0, 0, token]),
    ...grids.flatMap((grid, i) => gridPlaces(i * TIME_BETWEEN_PICTURES, grid)),
  ]);
}

export interface Conditioning {
  /** [textTokens, the text encoder's taps] */
  readonly text: Tensor;
  /** [tokens, channels] each */
  readonly references: readonly Tensor[];
  readonly timestep: number;
  readonly angles: Tensor;
}

/** The velocity of the latents. latents: [imageTokens, channels] */
export async function velocity(
  context: ForwardContext,
  model: Transformer,
  latents: Tensor,
  given: Conditioning,
): Promise<Tensor> {
  const { ops } = context;
  const { config: c } = model;
  const { text, angles } = given;

  const inputs = await context.weights(model.inputs);
  const waves = sinusoid(ops, Math.fround(given.timestep / 1000) * 1000, c.time_channels);
  // Every use of the time embedding begins with a SiLU.
  const time = ops.linear(ops.linear(waves, inputs.time1, { silu: true }), inputs.time2, { silu: true });
  const double = { text: ops.linear(time, inputs.textModulation), image: ops.linear(time, inputs.imageModulation) };
  const single = ops.linear(time, inputs.singleModulation);
  const chunks = chunksOf(ops, time.cols + c.mlp_width, [text, latents, ...given.references]);
  const only = (stream: Chunk["stream"], { parts }: SplitTensor) =>
    parts.filter((_, i) => chunks[i]?.stream === stream);
  let x: SplitTensor = { parts: chunks.map(({ stream, input }) => ops.linear(input, inputs[stream])) };
  await context.endBlock("transformer.context_embedder", { parts: only("text", x) });
  await context.endBlock("transformer.x_embedder", { parts: only("image", x) });

  for (const block of model.double) {
    x = await context.runBlock(block, x, (w, all) =>
      aroundAttention(ops, { angles, eps: c.eps }, all, (x, attention, i) => {
        const { stream } = chunks[i] as Chunk;
        return doubleBlock(ops, c, w[stream], x, double[stream], attention);
      }),
    );
  }
  for (const block of model.single) {
    x = await context.runBlock(block, x, (w, all) => singleStream(ops, c, w, angles, all, single));
  }

  const output = await context.weights(model.output);
  const [scale, shift] = chunkCols(ops.linear(time, output.modulation), 2);
  const result = ops.empty(angles.rows - text.rows, latents.cols);
  let filled = 0;
  for (const part of only("image", x)) {
    const into = sliceRows(result, filled, part.rows);
    ops.scope(() => void ops.linear(ops.modulatedNorm(part, { scale, shift }, c.eps), output.out, { into }));
    filled += part.rows;
  }
  await context.endBlock("transformer.proj_out", result);
  return sliceRows(result, 0, latents.rows);
}
