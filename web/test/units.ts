// Exposes the kernels and the host's arithmetic to the Python tests, which hold them to PyTorch.

import { sigmas } from "../src/families/flux2/schedule.ts";
import { findAdapter } from "../src/gpu/adapter.ts";
import { usualBudget } from "../src/gpu/budget.ts";
import { openGpu } from "../src/gpu/device.ts";
import type { Gpu } from "../src/gpu/gpu.ts";
import { rowBytes, sliceCols, sliceRows } from "../src/gpu/tensor.ts";
import { renderTemplate } from "../src/model/chat-template.ts";
import { Tokenizer } from "../src/model/tokenizer.ts";
import { attention } from "../src/ops/attention/attention.ts";
import { blend, copy } from "../src/ops/blend/blend.ts";
import { conv, uploadConv } from "../src/ops/conv/conv.ts";
import { embed } from "../src/ops/embed/embed.ts";
import { groupNorm } from "../src/ops/group-norm/group-norm.ts";
import { linear, project } from "../src/ops/matmul/linear.ts";
import { modulatedNorm, rmsNorm } from "../src/ops/norm/norm.ts";
import { patchify, unpatchify } from "../src/ops/patches/patches.ts";
import { penalise } from "../src/ops/penalise/penalise.ts";
import { toPixels } from "../src/ops/pixels/pixels.ts";
import { rope, uploadAngles } from "../src/ops/rope/rope.ts";
import { sample } from "../src/ops/sample/sample.ts";
import { allLines, uploadFeatureMap } from "../src/ops/shared/feature-map.ts";
import { setStrengths, uploadLoraBranch } from "../src/ops/shared/lora-branch.ts";
import { FLOAT32 } from "../src/schemes/float32.ts";
import { uploadMatrix } from "../src/schemes/matrix.ts";
import { schemeNamed } from "../src/schemes/registry.ts";
import { TorchGenerator } from "../src/support/torch-random.ts";
import { freeBytes } from "../src/weights/cache.ts";
import { EntryReader } from "../src/weights/reader.ts";

const DEFAULT_LIMIT = 128 * 2 ** 20;
let opened: Gpu;

async function openPoisoned() {
  const gpu = await openGpu(await findAdapter(), { fewestTiles: 0, bufferBytes: DEFAULT_LIMIT });
  // A kernel that reads padding, or leaves part of its output unwritten, then gives NaN.
  const empty = gpu.empty.bind(gpu);
  gpu.empty = (...sizes) => poisoned(gpu, empty(...sizes));
  gpu.upload = (data, rows, cols) => {
    const tensor = empty(rows, cols);
    const padded = new Float32Array(rows * tensor.stride).fill(NaN);
    for (let row = 0; row < rows; row++) padded.set(data.subarray(row * cols, (row + 1) * cols), row * tensor.stride);
    gpu.write(tensor.buffer, 0, padded);
    return tensor;
  };
  return gpu;
}

function poisoned(gpu, tensor) {
  gpu.write(tensor.buffer, 0, new Float32Array((tensor.rows * rowBytes(tensor.cols, tensor.type)) / 4).fill(NaN));
  return tensor;
}

function decode(_key, value) {
  if (!value?.base64) return value ?? undefined;
  const { buffer } = Uint8Array.fromBase64?.(value.base64) ?? new Uint8Array(Buffer.from(value.base64, "base64"));
  return Object.assign(value.int8 ? new Int8Array(buffer) : new Float32Array(buffer), { shape: value.shape });
}

function encode(values) {
  return globalThis.Buffer?.from(values.buffer).toString("base64") ?? new Uint8Array(values.buffer).toBase64();
}

const up = (gpu, array) => array && gpu.upload(array, array.length / array.shape.at(-1), array.shape.at(-1));
const matrixOf = (gpu, { w, scheme = "int8", planes = [w], cols = w.shape[1], scales, bias }) =>
  uploadMatrix(gpu, { scheme: scales ? schemeNamed(scheme) : FLOAT32, planes, rows: w.shape[0], cols, scales, bias });
const featuresOf = (gpu, x) =>
  uploadFeatureMap(gpu, x, { height: x.shape[0], width: x.shape[1], channels: x.shape[2] });
const batchNorm = (gpu, a) => ({ mean: up(gpu, a.mean), variance: up(gpu, a.variance), eps: a.eps });

function layerOf(gpu, a) {
  const matrix = matrixOf(gpu, a);
  if (!a.adapters) return { matrix };
  const lora = uploadLoraBranch(gpu, a.adapters, matrix.rows, matrix.cols);
  setStrengths(gpu, lora, a.adapters, a.strengths);
  return { matrix, lora };
}

const KERNELS = {
  linear: (gpu, a) =>
    linear(gpu, up(gpu, a.x), layerOf(gpu, a), {
      silu: a.silu,
      factor: up(gpu, a.factor),
      residual: up(gpu, a.residual),
    }),
  project(gpu, a) {
    const out = gpu.empty(a.x.shape[0], a.w.shape[0]);
    let first = 0;
    project(gpu, up(gpu, a.x), layerOf(gpu, a), a.widths).forEach((piece, i) => {
      piece({ into: sliceCols(out, first, a.widths[i]) });
      first += a.widths[i];
    });
    return out;
  },
  embed: (gpu, a) => embed(gpu, layerOf(gpu, a), a.tokens),
  conv: (gpu, a) => conv(gpu, featuresOf(gpu, a.x), uploadConv(gpu, a.w, a.bias), { ...a, consume: true }),
  attention: (gpu, a) =>
    attention(gpu, up(gpu, a.q), up(gpu, a.k), up(gpu, a.v), { headDim: a.headDim, position: a.position }),
  rmsNorm: (gpu, a) => rmsNorm(gpu, up(gpu, a.x), up(gpu, a.weight), a.eps),
  modulatedNorm: (gpu, a) =>
    modulatedNorm(gpu, up(gpu, a.x), { scale: up(gpu, a.scale), shift: up(gpu, a.shift) }, a.eps),
  groupNorm(gpu, { x, ...a }) {
    const features = featuresOf(gpu, x);
    return allLines(
      gpu,
      features,
      groupNorm(gpu, features, { ...a, weight: up(gpu, a.weight), bias: up(gpu, a.bias) }, a),
    );
  },
  rope(gpu, a) {
    const [tokens, pairs] = a.angles.shape;
    const angles = uploadAngles(gpu, tokens, pairs * 2, (token, pair) => a.angles[token * pairs + pair]);
    return rope(gpu, up(gpu, a.x), { angles, pairs: a.pairs, norm: up(gpu, a.norm), eps: a.eps });
  },
  blend: (gpu, a) => blend(gpu, [up(gpu, a.a), a.aWeight], [up(gpu, a.b), a.bWeight]),
  patchify: (gpu, a) => patchify(gpu, up(gpu, a.x), a, batchNorm(gpu, a)),
  unpatchify: (gpu, a) => unpatchify(gpu, up(gpu, a.x), a, batchNorm(gpu, a)),
  pixels: (gpu, a) => toPixels(gpu, featuresOf(gpu, a.x)),
  sample(gpu, { logits, draws, ...options }) {
    const [last, out] = [sliceRows(up(gpu, logits), logits.shape[0] - 1, 1), gpu.empty(draws.length, 1)];
    for (const [i, draw] of draws.entries()) copy(gpu, sample(gpu, last, { ...options, draw }), sliceRows(out, i, 1));
    return out;
  },
  penalise(gpu, { logits, seen, penalty }) {
    const all = up(gpu, logits);
    penalise(gpu, sliceRows(all, all.rows - 1, 1), new Set(seen), penalty);
    return all;
  },
  outerSum(gpu, { a, b, rows }) {
    const spread = (pick) => {
      const values = Float32Array.from({ length: a.length * b.length }, (_, i) => pick(i));
      return gpu.upload(values, b.length, a.length);
    };
    const sum = blend(gpu, [spread((i) => a[i % a.length]), 1], [spread((i) => b[Math.floor(i / a.length)]), 1]);
    const out = gpu.empty(rows.length, a.length);
    for (const [i, row] of rows.entries()) copy(gpu, sliceRows(sum, row, 1), sliceRows(out, i, 1));
    return out;
  },
  wrongType: (gpu, a) => rmsNorm(gpu, gpu.empty(2, 8, { type: a.type }), gpu.empty(1, 8), 1),
  invalidCommand(gpu) {
    const x = gpu.empty(1, 4);
    return blend(gpu, [x, 1], [x, 1], x);
  },
};

export async function kernel({ name, variants, partBytes, args }) {
  opened ??= await openPoisoned();
  const gpu = opened;
  Object.assign(gpu.tuning, { variants, partBytes: partBytes ?? DEFAULT_LIMIT });
  const result = await gpu.scopeAsync(async () => {
    const out = KERNELS[name](gpu, JSON.parse(JSON.stringify(args), decode));
    return {
      rows: out.rows ?? out.width * out.height,
      base64: encode(out.type === "u32" ? new Uint32Array(await gpu.readBytes(out)) : await gpu.read(out)),
    };
  });
  gpu.releaseIdle();
  return result;
}

export async function describe() {
  const { info, features } = await findAdapter();
  return { subgroupWidth: info.subgroupMinSize, features: [...features] };
}

/** The most shards that are asked for ahead of the one being read, where each claims this size. */
export async function shardsAhead({ bytes }) {
  const entries = Array.from({ length: 9 }, (_, shard) => ({ name: `${shard}`, shard, off: 0, bytes }));
  let [asked, most] = [0, 0];
  const read = async () => {
    asked++;
    return new Uint8Array(1);
  };
  const at = (index) => entries[index];
  const reader = new EntryReader({ manifest: { entries, files: entries }, entry: at, shard: at, read }, {});
  for (const { name, shard } of entries) {
    await reader.int8(name);
    most = Math.max(most, asked - shard - 1);
  }
  return most;
}

export const noise = ({ seed, count }) => Array.from(new TorchGenerator(seed).normal(count));
export const schedule = ({ config, tokens, steps }) => sigmas(config, tokens, steps);

export function tokenize({ definition, settings, texts, chats }) {
  const tokenizer = new Tokenizer(definition, settings);
  const ids = texts.map((text) => tokenizer.encode(text, { specials: true }));
  return {
    ids,
    decoded: ids.map((each) => tokenizer.decode(each)),
    rendered: chats.map((messages) => tokenizer.render(messages, { enable_thinking: false })),
  };
}

export function render({ template, messages }) {
  try {
    return renderTemplate(template, { messages });
  } catch (error) {
    return { error: error.message };
  }
}

export function room(estimate) {
  const usual = StorageManager.prototype.estimate;
  StorageManager.prototype.estimate = async () => estimate;
  return freeBytes()
    .then(String)
    .finally(() => Object.assign(StorageManager.prototype, { estimate: usual }));
}

export const budget = usualBudget;
