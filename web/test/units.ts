// Exposes the kernels and the host's arithmetic to the Python tests, which hold them to PyTorch.

import { arithmeticPeak } from "../src/bench/peaks.ts";
import { sigmas } from "../src/families/flux2/schedule.ts";
import { sigmas as zImageSigmas } from "../src/families/z-image/schedule.ts";
import { findAdapter } from "../src/gpu/adapter.ts";
import { defaultBudget } from "../src/gpu/budget.ts";
import { openGpu } from "../src/gpu/device.ts";
import { promptly } from "../src/gpu/firefox.ts";
import type { Gpu } from "../src/gpu/gpu.ts";
import { chunkCols, rowBytes, sliceCols, sliceRows } from "../src/gpu/tensor.ts";
import { renderTemplate } from "../src/model/chat-template.ts";
import { Tokenizer } from "../src/model/tokenizer.ts";
import { attention } from "../src/ops/attention/attention.ts";
import { causalConv, gatedConv } from "../src/ops/causal-conv/causal-conv.ts";
import { conv, uploadConv } from "../src/ops/conv/conv.ts";
import { deltaRule } from "../src/ops/delta-rule/delta-rule.ts";
import { embed } from "../src/ops/embed/embed.ts";
import { groupNorm } from "../src/ops/group-norm/group-norm.ts";
import { gatedNorm, sigmoidGate } from "../src/ops/head-gate/head-gate.ts";
import { linear, project, swiglu } from "../src/ops/matmul/linear.ts";
import { layerNorm, modulatedNorm, rmsNorm } from "../src/ops/norm/norm.ts";
import { patchify, unpatchify } from "../src/ops/patches/patches.ts";
import { penalise, uploadTokenSet } from "../src/ops/penalise/penalise.ts";
import { toPixels } from "../src/ops/pixels/pixels.ts";
import { rope, ropeIntoCache, uploadAngles } from "../src/ops/rope/rope.ts";
import { sample } from "../src/ops/sample/sample.ts";
import { scaleBy, softCap } from "../src/ops/scale/scale.ts";
import { allLines, uploadFeatureMap } from "../src/ops/shared/feature-map.ts";
import { setStrengths, uploadLoraBranch } from "../src/ops/shared/lora-branch.ts";
import { suppress } from "../src/ops/suppress/suppress.ts";
import { unfold } from "../src/ops/unfold/unfold.ts";
import { copy, weightedSum } from "../src/ops/weighted-sum/weighted-sum.ts";
import { FLOAT32 } from "../src/schemes/float32.ts";
import { uploadMatrix } from "../src/schemes/matrix.ts";
import { schemeNamed } from "../src/schemes/registry.ts";
import { fromBfloat16, fromFloat16 } from "../src/support/half-floats.ts";
import { TorchGenerator } from "../src/support/torch-random.ts";
import { freeBytes } from "../src/weights/cache.ts";
import { EntryReader } from "../src/weights/reader.ts";
import { watchBounds } from "./bounds.ts";
import * as training from "./gradients.ts";
import { emulateSubgroupMatrices } from "./subgroup-matrices.ts";

export * from "./datasets.ts";

const DEFAULT_LIMIT = 128 * 2 ** 20;
let opened: Gpu;
let capabilities: object;

async function openPoisoned() {
  const gpu = await openGpu(await findAdapter(), { fewestTiles: 0, bufferBytes: DEFAULT_LIMIT });
  capabilities = gpu.tuning.capabilities;
  emulateSubgroupMatrices(gpu);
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
  // These bits are NaN in float32 and in float16.
  gpu.write(tensor.buffer, 0, new Int32Array((tensor.rows * rowBytes(tensor.cols, tensor.type)) / 4).fill(-1));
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
const hostMatrix = ({ w, scheme = "int8", planes = [w], cols = w.shape[1], scales, bias }) => ({
  scheme: scales ? schemeNamed(scheme) : FLOAT32,
  planes,
  rows: w.shape[0],
  cols,
  scales,
  bias,
});
const inType = (gpu, x, type) => (type ? copy(gpu, x, gpu.empty(x.rows, x.cols, { type })) : x);
const normOf = (gpu, a) => a.normWeight && { weight: up(gpu, a.normWeight), eps: a.eps, plusOne: a.plusOne };
const anglesOf = (gpu, { angles }) => {
  if (!angles) return undefined;
  const [tokens, pairs] = angles.shape;
  return uploadAngles(gpu, tokens, pairs * 2, (token, pair) => angles[token * pairs + pair]);
};
const featuresOf = (gpu, x) =>
  uploadFeatureMap(gpu, x, { height: x.shape[0], width: x.shape[1], channels: x.shape[2] });
const batchNorm = (gpu, a) => ({ mean: up(gpu, a.mean), variance: up(gpu, a.variance), eps: a.eps });

/** One layer, or the stack of those in `layers`. */
function layerOf(gpu, a) {
  const { layers = [a] } = a;
  const matrix = uploadMatrix(gpu, ...layers.map(hostMatrix));
  if (!layers.some(({ adapters }) => adapters)) return { matrix };
  const sections = layers.map(({ w, adapters = [] }) => ({ rows: w.shape[0], adapters }));
  const lora = uploadLoraBranch(gpu, sections, matrix.cols);
  setStrengths(
    gpu,
    lora,
    sections,
    layers.map(({ strengths }) => strengths),
  );
  return { matrix, lora };
}

const filterOf = (gpu, a) => ({ weight: up(gpu, a.weight), bias: up(gpu, a.bias) });

/** Runs a recurrent op on `pieces` of a text in turn, and joins the results. */
function inPieces(gpu, { pieces, x }, op) {
  let [first, kept, out] = [0, undefined, undefined];
  for (const count of pieces) {
    const state = { tensor: (rows, cols) => (kept ??= gpu.empty(rows, cols)), continues: first > 0 };
    const result = op((values) => sliceRows(up(gpu, values), first, count), state);
    out ??= gpu.empty(x.shape[0], result.cols);
    copy(gpu, result, sliceRows(out, first, count));
    first += count;
  }
  return out;
}

const KERNELS = {
  linear: (gpu, a) =>
    linear(gpu, inType(gpu, up(gpu, a.x), a.type), layerOf(gpu, a), {
      norm: normOf(gpu, a),
      silu: a.silu,
      gelu: a.gelu,
      scale: a.scale,
      factor: up(gpu, a.factor),
      residual: up(gpu, a.residual),
    }),
  swiglu: (gpu, a) => swiglu(gpu, up(gpu, a.x), layerOf(gpu, a), { norm: normOf(gpu, a), gelu: a.gelu }),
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
  conv(gpu, a) {
    const norm = a.normalised ? (from, into) => copy(gpu, from, into) : undefined;
    return conv(gpu, featuresOf(gpu, a.x), uploadConv(gpu, a.w, a.bias), { ...a, norm, consume: true });
  },
  attention(gpu, { headDim, position, window, scale, type, ...a }) {
    const [q, k, v] = [a.q, a.k, a.v].map((values) => inType(gpu, up(gpu, values), type));
    return attention(gpu, q, k, v, { headDim, position, window, scale });
  },
  rmsNorm: (gpu, a) =>
    rmsNorm(gpu, up(gpu, a.x), up(gpu, a.weight), a.eps, { plusOne: a.plusOne, residual: up(gpu, a.residual) }),
  layerNorm: (gpu, a) => layerNorm(gpu, up(gpu, a.x), { scale: up(gpu, a.scale), shift: up(gpu, a.shift) }, a.eps),
  unfold: (gpu, a) => unfold(gpu, up(gpu, a.x), a),
  /** Row i follows the first i tokens, the last `unread` of which are on the GPU. */
  suppress(gpu, { logits, tokens, unread, suppressed, timestamps }) {
    const [all, listed] = [up(gpu, logits), gpu.empty(1, tokens.length, { type: "u32" })];
    gpu.write(listed.buffer, 0, Uint32Array.from(tokens));
    const rules = { suppressed: uploadTokenSet(gpu, suppressed, all.cols), timestamps };
    for (let row = 0; row < all.rows; row++) {
      const read = Math.max(0, row - unread);
      const reply = { earlier: tokens.slice(0, read), recent: sliceCols(listed, read, row - read) };
      suppress(gpu, sliceRows(all, row, 1), { ...rules, ...reply });
    }
    return all;
  },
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
  rope: (gpu, a) => rope(gpu, up(gpu, a.x), { ...a, angles: anglesOf(gpu, a), norm: up(gpu, a.norm) }),
  ropeIntoCache(gpu, a) {
    const [x, rows] = [up(gpu, a.x), a.x.shape[0]];
    const [keys, values] = [0, 1].map(() => sliceRows(gpu.empty(rows + 2, a.keyWidth), 2, rows));
    const rotation = { ...a, angles: anglesOf(gpu, a), norm: up(gpu, a.norm), keyNorm: up(gpu, a.keyNorm) };
    const [q, k, v] = a.windows.map(([first, cols]) => sliceCols(x, first, cols));
    const queries = ropeIntoCache(gpu, { q, k, v }, rotation, { keys, values }, a.firstRow);
    const out = gpu.empty(rows, queries.cols + 2 * a.keyWidth);
    const cached = chunkCols(sliceCols(out, queries.cols, 2 * a.keyWidth), 2);
    copy(gpu, queries, sliceCols(out, 0, queries.cols));
    for (const [i, part] of [keys, values].entries()) copy(gpu, part, cached[i]);
    return out;
  },
  causalConv: (gpu, a) =>
    inPieces(gpu, a, (rows, state) => (a.gated ? gatedConv : causalConv)(gpu, rows(a.x), filterOf(gpu, a), state)),
  deltaRule: (gpu, a) =>
    inPieces(gpu, a, (rows, state) => {
      const gating = { gates: rows(a.gates), logRate: up(gpu, a.logRate), stepBias: up(gpu, a.stepBias) };
      return deltaRule(
        gpu,
        inType(gpu, rows(a.x), "f32"),
        { keyDim: a.keyDim, keyHeads: a.keyHeads, ...gating },
        state,
      );
    }),
  sigmoidGate: (gpu, a) => sigmoidGate(gpu, up(gpu, a.x), up(gpu, a.gatedQueries), a.headDim),
  gatedNorm: (gpu, a) => gatedNorm(gpu, up(gpu, a.x), up(gpu, a.gate), normOf(gpu, a)),
  scaleBy: (gpu, a) => scaleBy(gpu, up(gpu, a.x), up(gpu, a.scalar)),
  softCap: (gpu, a) => softCap(gpu, up(gpu, a.x), a.cap),
  weightedSum: (gpu, a) => weightedSum(gpu, [up(gpu, a.a), a.aWeight], [up(gpu, a.b), a.bWeight]),
  patchify: (gpu, a) => patchify(gpu, up(gpu, a.x), a, batchNorm(gpu, a)),
  unpatchify: (gpu, a) => unpatchify(gpu, up(gpu, a.x), a, batchNorm(gpu, a)),
  pixels: (gpu, a) => toPixels(gpu, featuresOf(gpu, a.x)),
  sample(gpu, { logits, draws, ...options }) {
    const last = sliceRows(up(gpu, logits), logits.shape[0] - 1, 1);
    const out = gpu.empty(1, draws.length, { type: "u32" });
    for (const [i, draw] of draws.entries()) sample(gpu, last, { ...options, draw }, sliceCols(out, i, 1));
    return out;
  },
  penalise(gpu, { logits, earlier, recent, penalty }) {
    const [all, listed] = [up(gpu, logits), gpu.empty(1, recent.length + 1, { type: "u32" })];
    gpu.write(listed.buffer, 0, Uint32Array.from([...recent, 0]));
    const seen = { earlier: uploadTokenSet(gpu, earlier, all.cols), recent: sliceCols(listed, 0, recent.length) };
    penalise(gpu, sliceRows(all, all.rows - 1, 1), seen, penalty);
    return all;
  },
  outerSum(gpu, { a, b, rows }) {
    const spread = (pick) => {
      const values = Float32Array.from({ length: a.length * b.length }, (_, i) => pick(i));
      return gpu.upload(values, b.length, a.length);
    };
    const sum = weightedSum(gpu, [spread((i) => a[i % a.length]), 1], [spread((i) => b[Math.floor(i / a.length)]), 1]);
    const out = gpu.empty(rows.length, a.length);
    for (const [i, row] of rows.entries()) copy(gpu, sliceRows(sum, row, 1), sliceRows(out, i, 1));
    return out;
  },
  pastItsEnd: (gpu) => weightedSum(gpu, ...[0, 1].map(() => [{ ...gpu.empty(1, 4), rows: 99 }, 1])),
  wrongType: (gpu, a) => rmsNorm(gpu, gpu.empty(2, 8, { type: a.type }), gpu.empty(1, 8), 1),
  invalidCommand(gpu) {
    const x = gpu.empty(1, 4);
    return weightedSum(gpu, [x, 1], [x, 1], x);
  },
};

async function tunedFor({ variants, partBytes, pretended }) {
  opened ??= await openPoisoned();
  Object.assign(opened.tuning, {
    variants,
    partBytes: partBytes ?? DEFAULT_LIMIT,
    capabilities: { ...capabilities, ...pretended },
  });
  return opened;
}

/** Calls a function of gradients.ts, each of which gives several named arrays. */
export async function backward({ name, args, ...tuning }) {
  const [gpu, a] = [await tunedFor(tuning), JSON.parse(JSON.stringify(args), decode)];
  const made = {
    tensor: (values) => up(gpu, values),
    layer: () => ({ ...layerOf(gpu, a), name: "0" }),
    norm: () => normOf(gpu, a),
    filter: () => filterOf(gpu, a),
    rotation: () => ({ ...a, angles: anglesOf(gpu, a), norm: up(gpu, a.norm), keyNorm: up(gpu, a.keyNorm) }),
  };
  const found = await gpu.scopeAsync(() => ({ ...training })[name](gpu, a, made));
  gpu.releaseIdle();
  return Object.fromEntries(found.map(([key, values]) => [key, encode(values.slice())]));
}

export async function kernel({ name, args, ...tuning }) {
  const gpu = await tunedFor(tuning);
  const result = await gpu.scopeAsync(async () => {
    const out = KERNELS[name](gpu, JSON.parse(JSON.stringify(args), decode));
    // Float16 comes with its rows' padding, which the test removes.
    const values =
      (out.type ?? "f32") === "f32"
        ? await gpu.read(out)
        : new Uint8Array(await gpu.readBytes({ ...out, cols: out.type === "f16" ? out.stride : out.cols }));
    return {
      rows: out.rows ?? out.width * out.height,
      cols: out.cols,
      type: out.type ?? "f32",
      base64: encode(values),
    };
  });
  gpu.releaseIdle();
  return result;
}

/** Whether a kernel indexes a buffer past its end. */
export async function overruns({ name, args, variants }) {
  const gpu = await openGpu(await findAdapter(), { variants, fewestTiles: 0 });
  const hasOverrun = watchBounds(gpu.device);
  try {
    gpu.scope(() => KERNELS[name](gpu, JSON.parse(JSON.stringify(args), decode)));
    await gpu.finish();
    return await hasOverrun();
  } finally {
    gpu.destroy();
  }
}

export async function failuresOfARefusedKernel() {
  const gpu = await openGpu(await findAdapter());
  const kernel = {
    name: "unknown",
    source: `struct Params { n: u32 } @compute @workgroup_size(1) fn main() { unknown${Date.now()}(); }`,
  };
  const failure = () => {
    gpu.run(kernel, {}, { n: 0 }, 1);
    return gpu.finish().catch((error) => error.message);
  };
  return [await failure(), await failure()];
}

/** The wait ends once this many submissions have been made, as it would once Firefox had looked. */
export async function submissionsAroundAWait(needed: number) {
  const [done, pause] = [Promise.withResolvers(), () => new Promise((resolve) => setTimeout(resolve, 50))];
  let submissions = 0;
  const device = { queue: { submit: () => ++submissions === needed && done.resolve() } };
  await promptly(device, needed ? done.promise : pause());
  const during = submissions;
  await pause();
  return { during, after: submissions - during };
}

export async function peak(matmul) {
  opened ??= await openPoisoned();
  opened.tuning.capabilities = capabilities;
  return opened.scopeAsync(() => arithmeticPeak(opened, 4, matmul));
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

/** The values of all 65,536 patterns of bits. */
export const widened = (kind) =>
  encode({ float16: fromFloat16, bfloat16: fromBfloat16 }[kind](Uint16Array.from({ length: 2 ** 16 }, (_, i) => i)));
export const noise = ({ seed, count }) => Array.from(new TorchGenerator(seed).normal(count));
export const schedule = ({ config, tokens, steps }) => sigmas(config, tokens, steps);
export const zImageSchedule = ({ config, tokens, steps }) => zImageSigmas(config, tokens, steps);

/** The most tokens that are decoded at once while a text grows. */
export function mostDecodedAtOnce({ definition, settings, text }) {
  const [tokenizer, ids, counts] = [new Tokenizer(definition, settings), [], []];
  const [decode, textOf] = [tokenizer.decode.bind(tokenizer), tokenizer.growingDecoder()];
  tokenizer.decode = (some) => {
    counts.push(some.length);
    return decode(some);
  };
  for (const id of tokenizer.encode(text, { specials: false })) {
    ids.push(id);
    textOf(ids);
  }
  return Math.max(...counts);
}

export function tokenize({ definition, settings, texts, chats }) {
  const tokenizer = new Tokenizer(definition, settings);
  const ids = texts.map((text) => tokenizer.encode(text, { specials: true }));
  return {
    ids,
    decoded: ids.map((each) => tokenizer.decode(each)),
    // Each text backwards has broken characters, and spaces and special tokens in odd places.
    grown: [...ids, ...ids.map((each) => each.toReversed())].flatMap((each) => {
      const textOf = tokenizer.growingDecoder();
      return each.map((_, i) => each.slice(0, i + 1)).map((begun) => [textOf(begun), tokenizer.decode(begun)]);
    }),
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

export const budget = defaultBudget;
