// Qwen3-ASR's audio tower, and the projector that turns its output into the decoder's embeddings.
import { ceilDiv, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../../model/block-reader.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Weights } from "../../model/weights.ts";
import type { Ops } from "../../ops/ops.ts";
import { EPS, encoderLayer, readEncoderLayer } from "../speech/encoder-layer.ts";

const TOWER = "model.audio_tower";
/** The convolutions see a second of audio at a time, and give a token for every eight frames of it. */
const [CHUNK_FRAMES, CHUNK_TOKENS] = [100, 13];

export interface TowerConfig {
  readonly mel_bands: number;
  readonly width: number;
  readonly layers: number;
  readonly heads: number;
  /** How many chunks attend to each other. */
  readonly attention_chunks: number;
}

const readStem = async (w: BlockReader) => ({
  convolutions: [await w.linear("conv2d1"), await w.linear("conv2d2"), await w.linear("conv2d3")],
  out: await w.linear("conv_out"),
});

export const audioTower = (weights: Weights, config: TowerConfig) => ({
  config,
  stem: weights.block("", TOWER, readStem),
  layers: Array.from({ length: config.layers }, (_, i) => weights.block("", `${TOWER}.layers.${i}`, readEncoderLayer)),
  norm: weights.block("", `${TOWER}.ln_post`, (w) => w.layerNorm("")),
  projector: weights.block("", "model.multi_modal_projector", async (w) => ({
    first: await w.linear("linear_1"),
    second: await w.linear("linear_2"),
  })),
});

/** Each token's place in its chunk, as sines and then cosines. */
function sinusoids(width: number): Float32Array {
  const half = width / 2;
  return Float32Array.from({ length: CHUNK_TOKENS * width }, (_, i) => {
    const angle = Math.floor(i / width) * 10000 ** (-(i % half) / (half - 1));
    return i % width < half ? Math.sin(angle) : Math.cos(angle);
  });
}

/** A chunk as a picture of one channel, with a line for each band. Frames past the end are zero. */
const chunkPicture = (features: Float32Array, bands: number, firstFrame: number): Float32Array =>
  Float32Array.from(
    { length: bands * CHUNK_FRAMES },
    (_, i) => features[(firstFrame + (i % CHUNK_FRAMES)) * bands + Math.floor(i / CHUNK_FRAMES)] ?? 0,
  );

/** picture: [bands * frames, 1]. Returns [CHUNK_TOKENS, channels * bands / 8]. */
function convolve(ops: Ops, w: WeightsOf<typeof readStem>, picture: Tensor): Tensor {
  let [x, size] = [picture, [picture.rows / CHUNK_FRAMES, CHUNK_FRAMES] as [number, number]];
  for (const layer of w.convolutions) {
    const patches = ops.unfold(x, { size, kernel: [3, 3], padding: [1, 1], stride: 2 });
    [x, size] = [ops.linear(patches, layer, { gelu: true }), [ceilDiv(size[0], 2), ceilDiv(size[1], 2)]];
  }
  return ops.unfold(x, { size, kernel: [size[0], 1], padding: [0, 0], stride: 1 });
}

/** features: [frames, bands]. Returns [tokens, the decoder's width]. */
export async function embedAudio(
  context: ForwardContext,
  tower: ReturnType<typeof audioTower>,
  features: Float32Array,
): Promise<Tensor> {
  const { ops } = context;
  const { mel_bands: bands, width, heads, attention_chunks } = tower.config;
  const frames = features.length / bands;
  const tokens = Math.floor(frames / CHUNK_FRAMES) * CHUNK_TOKENS + ceilDiv(frames % CHUNK_FRAMES, 8);
  const positions = ops.upload(sinusoids(width), CHUNK_TOKENS, width);
  const chunks = ops.empty(ceilDiv(frames, CHUNK_FRAMES) * CHUNK_TOKENS, width);
  for (let chunk = 0; chunk * CHUNK_FRAMES < frames; chunk++) {
    const [w, into] = [await context.weights(tower.stem), sliceRows(chunks, chunk * CHUNK_TOKENS, CHUNK_TOKENS)];
    ops.scope(() => {
      const picture = ops.upload(chunkPicture(features, bands, chunk * CHUNK_FRAMES), bands * CHUNK_FRAMES, 1);
      ops.linear(convolve(ops, w, picture), w.out, { residual: positions, into });
    });
    await context.endBlock(`${TOWER}.conv_out`, sliceRows(into, 0, Math.min(into.rows, tokens - chunk * CHUNK_TOKENS)));
  }

  let x = sliceRows(chunks, 0, tokens);
  const attending = { heads, span: attention_chunks * CHUNK_TOKENS };
  for (const block of tower.layers) x = await context.runBlock(block, x, (w, x) => encoderLayer(ops, w, x, attending));
  x = await context.runBlock(tower.norm, x, (w, x) => ops.layerNorm(x, w, EPS, "f32"));
  return context.runBlock(tower.projector, x, (w, x) => ops.linear(ops.linear(x, w.first, { gelu: true }), w.second));
}
