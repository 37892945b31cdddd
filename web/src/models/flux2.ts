// FLUX.2's transformer. Text and picture travel as one tensor, the text's rows first.
import type { Gpu } from "../gpu/gpu.ts";
import { chunkCols, sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import { attention } from "../kernels/attention.ts";
import { linear, project } from "../kernels/linear.ts";
import { modulatedNorm } from "../kernels/norm.ts";
import { rope, uploadAngles } from "../kernels/rope.ts";
import type { Pass } from "./pass.ts";
import type { BlockReader, Weights, WeightsOf } from "./weights.ts";

export interface Flux2Config {
  readonly channels: number;
  readonly double_blocks: number;
  readonly single_blocks: number;
  readonly head_dim: number;
  readonly mlp_width: number;
  readonly time_channels: number;
  readonly rope_axes: readonly number[];
  readonly rope_theta: number;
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

export function flux2(weights: Weights, config: Flux2Config) {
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

export type Flux2 = ReturnType<typeof flux2>;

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

/** The text's or the picture's part in the double blocks. */
interface Stream {
  readonly name: "text" | "image";
  readonly rowsOf: (joint: Tensor) => Tensor;
  readonly attention: Modulation;
  readonly mlp: Modulation;
}

function stream(name: Stream["name"], first: number, rows: number, packed: Tensor): Stream {
  const [attention, mlp] = chunkCols(packed, 2);
  return { name, rowsOf: (x) => sliceRows(x, first, rows), attention: modulation(attention), mlp: modulation(mlp) };
}

/** Each stream has its own weights, and they meet in attention. x: [tokens, width] */
function doubleBlock(
  gpu: Gpu,
  c: Flux2Config,
  weights: WeightsOf<typeof readDouble>,
  x: Tensor,
  streams: readonly Stream[],
  angles: Tensor,
): Tensor {
  const joint = () => gpu.empty(x.rows, x.cols);
  const [q, k, v, out] = [joint(), joint(), joint(), joint()];
  for (const { name, rowsOf, attention: mod } of streams) {
    const w = weights[name];
    const rotation = { angles: rowsOf(angles), pairs: "adjacent", eps: c.eps } as const;
    gpu.scope(() => {
      const h = modulatedNorm(gpu, rowsOf(x), mod, c.eps);
      rope(gpu, linear(gpu, h, w.q), { ...rotation, norm: w.qNorm }, rowsOf(q));
      rope(gpu, linear(gpu, h, w.k), { ...rotation, norm: w.kNorm }, rowsOf(k));
      linear(gpu, h, w.v, { into: rowsOf(v) });
    });
  }
  const attended = attention(gpu, q, k, v, { headDim: c.head_dim });
  for (const { name, rowsOf, attention: mod, mlp } of streams) {
    const w = weights[name];
    gpu.scope(() => {
      const mixed = linear(gpu, rowsOf(attended), w.out, { factor: mod.gate, residual: rowsOf(x) });
      const [gate, up] = project(gpu, modulatedNorm(gpu, mixed, mlp, c.eps), w.mlpIn, [c.mlp_width, c.mlp_width]);
      const hidden = up({ factor: gate({ silu: true }) });
      linear(gpu, hidden, w.mlpOut, { factor: mlp.gate, residual: mixed, into: rowsOf(out) });
    });
  }
  return out;
}

/** Attention and the MLP side by side, between two fused layers. x: [tokens, width] */
function singleBlock(
  gpu: Gpu,
  c: Flux2Config,
  w: WeightsOf<typeof readSingle>,
  x: Tensor,
  mod: Modulation,
  angles: Tensor,
): Tensor {
  const width = x.cols;
  const rotation = { angles, pairs: "adjacent", eps: c.eps } as const;
  const h = modulatedNorm(gpu, x, mod, c.eps);
  const [qkv, gate, up] = project(gpu, h, w.fused, [3 * width, c.mlp_width, c.mlp_width]);
  const both = gpu.empty(x.rows, width + c.mlp_width);
  gpu.scope(() => {
    const [q, k, v] = chunkCols(qkv(), 3);
    const queries = rope(gpu, q, { ...rotation, norm: w.qNorm });
    const keys = rope(gpu, k, { ...rotation, norm: w.kNorm });
    attention(gpu, queries, keys, v, { headDim: c.head_dim, into: sliceCols(both, 0, width) });
  });
  up({ factor: gate({ silu: true }), into: sliceCols(both, width, c.mlp_width) });
  return linear(gpu, both, w.out, { factor: mod.gate, residual: x });
}

/** RoPE's angles. The axes are (time, row, column, place in the text), and each token uses one or two of them. */
export function positions(gpu: Gpu, c: Flux2Config, text: number, grid: { width: number; height: number }): Tensor {
  const pairs = c.rope_axes.flatMap((dim, axis) =>
    Array.from({ length: dim / 2 }, (_, i) => ({ axis, frequency: c.rope_theta ** ((-2 * i) / dim) })),
  );
  return uploadAngles(gpu, text + grid.width * grid.height, c.head_dim, (token, pair) => {
    const { axis, frequency } = pairs[pair] as (typeof pairs)[number];
    const cell = token - text;
    const place = cell < 0 ? [0, 0, 0, token] : [0, Math.floor(cell / grid.width), cell % grid.width, 0];
    return (place[axis] as number) * frequency;
  });
}

/** Cosines, then sines. The angles reach 1000, so each rounding is diffusers' own. */
function sinusoid(timestep: number, channels: number): Float32Array {
  const f = Math.fround;
  const half = Math.floor(channels / 2);
  const values = new Float32Array(channels);
  for (let i = 0; i < half; i++) {
    const angle = f(f(f(timestep / 1000) * 1000) * f(Math.exp(f(f(f(-Math.log(10000)) * i) / half))));
    values[i] = Math.cos(angle);
    values[half + i] = Math.sin(angle);
  }
  return values;
}

export interface Conditioning {
  /** [textTokens, the text encoder's taps] */
  readonly text: Tensor;
  readonly timestep: number;
  readonly angles: Tensor;
}

/** The velocity of the latents. latents: [imageTokens, channels] */
export async function velocity(pass: Pass, model: Flux2, latents: Tensor, given: Conditioning): Promise<Tensor> {
  const { gpu } = pass;
  const { config: c } = model;
  const { text, angles } = given;

  const inputs = await model.inputs.weights();
  const waves = gpu.upload(sinusoid(given.timestep, c.time_channels), 1, c.time_channels);
  // Every use of the time embedding begins with a SiLU.
  const time = linear(gpu, linear(gpu, waves, inputs.time1, { silu: true }), inputs.time2, { silu: true });
  const words = stream("text", 0, text.rows, linear(gpu, time, inputs.textModulation));
  const image = stream("image", text.rows, latents.rows, linear(gpu, time, inputs.imageModulation));
  const single = modulation(linear(gpu, time, inputs.singleModulation));
  let x = gpu.empty(text.rows + latents.rows, time.cols);
  await pass.reached("transformer.context_embedder", linear(gpu, text, inputs.text, { into: words.rowsOf(x) }));
  await pass.reached("transformer.x_embedder", linear(gpu, latents, inputs.image, { into: image.rowsOf(x) }));

  for (const block of model.double) {
    x = await pass.through(block, x, (w, x) => doubleBlock(gpu, c, w, x, [words, image], angles));
  }
  for (const block of model.single) {
    x = await pass.through(block, x, (w, x) => singleBlock(gpu, c, w, x, single, angles));
  }

  const output = await model.output.weights();
  const [scale, shift] = chunkCols(linear(gpu, time, output.modulation), 2);
  const result = linear(gpu, modulatedNorm(gpu, image.rowsOf(x), { scale, shift }, c.eps), output.out);
  await pass.reached("transformer.proj_out", result);
  return result;
}
