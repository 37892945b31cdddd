// The WGSL of every variant of every kernel, as the ops would hand it to a device.
import { openGpu } from "../src/gpu/device.ts";
import { sliceCols } from "../src/gpu/tensor.ts";
import { ADAM_TENSORS, adamw } from "../src/ops/adamw/adamw.ts";
import { attention } from "../src/ops/attention/attention.ts";
import { attentionGradient } from "../src/ops/attention/gradient.ts";
import { gatedConvGradient } from "../src/ops/causal-conv/gradient.ts";
import { uploadConv } from "../src/ops/conv/conv.ts";
import { crossEntropy } from "../src/ops/cross-entropy/cross-entropy.ts";
import { addTo, multiply } from "../src/ops/elementwise/elementwise.ts";
import { linearWithRows } from "../src/ops/embed/token-rows.ts";
import { linearGradient } from "../src/ops/matmul/gradient.ts";
import { normGradient } from "../src/ops/norm/gradient.ts";
import { opsOn } from "../src/ops/ops.ts";
import { ropeGradient } from "../src/ops/rope/gradient.ts";
import { uploadLoraBranch } from "../src/ops/shared/lora-branch.ts";
import { sumOfSquares } from "../src/ops/sum-of-squares/sum-of-squares.ts";
import { TUNABLE_OPS } from "../src/ops/tunables.ts";
import { FLOAT32 } from "../src/schemes/float32.ts";
import { uploadMatrix } from "../src/schemes/matrix.ts";
import { SCHEMES } from "../src/schemes/registry.ts";

const FEATURES = new Set(["shader-f16", "subgroups"]);

/** Takes any call, and gives itself back. */
const idle = new Proxy(() => {}, { get: (_, name) => (name === "then" ? undefined : idle), apply: () => idle });

export async function sources() {
  const found = new Map();
  const own = {
    createShaderModule: ({ label, code }) => found.set(code, label),
    popErrorScope: () => null,
    lost: new Promise(() => {}),
    createBuffer: ({ size }) => ({ size }),
    createBindGroup: () => ({}),
  };
  const device = new Proxy(own, { get: (_, name) => own[name] ?? idle[name] });
  const limits = {
    maxStorageBufferBindingSize: 2 ** 27,
    maxBufferSize: 2 ** 28,
    maxComputeWorkgroupStorageSize: 2 ** 15,
  };
  const gpu = await openGpu({ info: {}, features: FEATURES, limits, requestDevice: () => device }, { fewestTiles: 0 });
  for (const op of TUNABLE_OPS) {
    for (const variant of op.candidates(gpu.tuning.capabilities)) {
      gpu.tuning.variants = { [op.name]: variant };
      for (const run of Object.values(CALLS)) run(gpu);
    }
  }
  return [...found].map(([code, name]) => ({ name, code }));
}

const CALLS = {
  matmul(gpu) {
    const ops = opsOn(gpu);
    for (const scheme of [...Object.values(SCHEMES), FLOAT32]) {
      for (const cols of [30, 32]) {
        const matrix = uploadMatrix(gpu, { scheme, planes: scheme.planes.map(() => new Uint8Array(8)), rows: 8, cols });
        for (const norm of [undefined, { weight: gpu.empty(1, cols), eps: 1 }]) {
          for (const rows of [1, 64])
            ops.linear(gpu.empty(rows, cols), { matrix }, { norm, gelu: cols === 30 && (rows === 1 || "tanh") });
        }
      }
    }
  },
  convolution(gpu) {
    const ops = opsOn(gpu);
    const x = ops.uploadFeatureMap(new Float32Array(16), { width: 2, height: 2, channels: 4 });
    const norm = ops.groupNorm(x, { weight: gpu.empty(1, 4), bias: gpu.empty(1, 4), groups: 1, eps: 1 });
    ops.conv(x, uploadConv(gpu, new Float32Array(36), new Float32Array(1)), { norm });
  },
  attention(gpu) {
    // klein's VAE has one head of 512. The others lie at the edges between the tiles.
    for (const headDim of [14, 64, 128, 384, 512, 768, 1024]) {
      for (const rows of [1, 64, 2048])
        attention(gpu, ...[0, 1, 2].map(() => gpu.empty(rows, headDim, { type: opsOn(gpu).attentionType() })), {
          headDim,
        });
    }
    for (const rows of [1, 64, 2048]) {
      const x = gpu.empty(rows, 256, { type: opsOn(gpu).attentionType() });
      attention(gpu, x, x, x, { headDim: 256, position: 0, window: 512 });
    }
  },
  gradients(gpu) {
    gpu.tuning.precision = "float32";
    const ops = opsOn(gpu);
    const [x, row] = [gpu.empty(64, 64), gpu.empty(1, 64)];
    for (const scheme of Object.values(SCHEMES)) {
      const matrix = uploadMatrix(gpu, {
        scheme,
        planes: scheme.planes.map(() => new Uint8Array(64)),
        rows: 64,
        cols: 64,
      });
      for (const adjustments of [0, 1]) {
        const lora = { down: matrix, up: x.buffer, rank: 16, starts: [0], adjustments };
        linearGradient(gpu, { matrix, lora }, { values: x, firstRow: 0 }, x);
      }
    }
    for (const [headDim, tokens] of [
      [64, 64],
      [14, 7],
    ]) {
      const each = gpu.empty(tokens, 2 * headDim);
      attentionGradient(gpu, { q: each, k: each, v: each }, { headDim }, each, { q: each, k: each, v: each });
      addTo(gpu, each, sliceCols(each, 0, headDim));
    }
    for (const derivative of [false, true])
      multiply(gpu, x, { activation: "silu", derivative, by: [row, x], residual: x }, x);
    normGradient(gpu, { x, by: { scale: row, shift: row, scaleBase: 1 }, eps: 1 }, x, { x, scale: row, shift: row });
    ropeGradient(gpu, x, { angles: ops.uploadAngles(64, 16, () => 0), pairs: "halves", eps: 1 }, x, x);
    crossEntropy(gpu, x, gpu.empty(1, 64, { type: "u32" }), 1, row);
    adamw(gpu, Object.fromEntries(ADAM_TENSORS.map((name) => [name, row])), {
      step: 1,
      learningRate: 1,
      gradientScale: 1,
    });
    // It compiles before it first waits, and this device has nothing to read back.
    sumOfSquares(gpu, [x]).catch(() => {});
    gpu.tuning.precision = "int8";
  },
  others(gpu) {
    const [ops, x, row] = [opsOn(gpu), gpu.empty(4, 16), gpu.empty(1, 16)];
    const [size, statistics] = [
      { width: 2, height: 2 },
      { mean: row, variance: row, eps: 1 },
    ];
    const picture = () => ops.uploadFeatureMap(new Float32Array(64), { ...size, channels: 16 });
    ops.rmsNorm(x, row, 1);
    ops.modulatedNorm(x, { scale: row, shift: row }, 1);
    for (const silu of [false, true]) {
      const features = picture();
      ops.allLines(features, ops.groupNorm(features, { weight: row, bias: row, groups: 2, eps: 1 }, { silu }));
    }
    const angles = ops.uploadAngles(4, 16, () => 0);
    for (const pairs of ["adjacent", "halves"])
      for (const norm of [undefined, row]) ops.rope(x, { angles, pairs, norm, eps: 1 });
    ops.unfold(x, { size: [2, 2], kernel: [3, 3], padding: [1, 1], stride: 2 });
    ops.weightedSum([x, 1], [x, 1]);
    ops.unpatchify(ops.patchify(gpu.empty(4, 4), size, statistics), { width: 1, height: 1 }, statistics);
    const scaled = { shift: 0, scale: 1 };
    ops.unpatchify(ops.patchify(gpu.empty(4, 4), size, scaled), { width: 1, height: 1 }, scaled);
    ops.modulate(row, { by: row, as: "gate" });
    ops.toPixels(picture());
    const [keys, values] = [0, 1].map(() => gpu.empty(4, 16, { type: ops.attentionType() }));
    ops.ropeIntoCache({ q: x, k: x, v: x }, { angles, pairs: "halves", eps: 1 }, { keys, values });
    const [state, filter] = [{ tensor: ops.empty, continues: true }, { weight: gpu.empty(1, 48) }];
    ops.causalConv(x, filter, state);
    ops.gatedConv(gpu.empty(4, 48), filter, state);
    gatedConvGradient(gpu, gpu.empty(4, 48), filter, x, x);
    ops.deltaRule(gpu.empty(4, 384), { keyDim: 128, keyHeads: 1, gates: x, logRate: row, stepBias: row }, state);
    ops.sigmoidGate(x, x, 4);
    ops.softCap(x, 1);
    const tokens = ops.uploadTokenSet([1], 16);
    ops.suppress(row, { suppressed: tokens, earlier: [], recent: tokens });
    ops.penalise(row, { earlier: tokens, recent: tokens }, 2);
    ops.addBias(row, { bias: row, earlier: tokens, recent: tokens }, { frequency: 1, presence: 1 });
    for (const temperature of [0, 1]) ops.sample(row, { temperature, topK: 1, topP: 1, draw: 0 }, tokens);
    for (const scheme of Object.values(SCHEMES)) {
      const matrix = { rows: 4, cols: 16, vec4s: 4, parts: [{ scheme, buffer: x.buffer, firstRow: 0, rows: 4 }] };
      const factors = {
        rank: 1,
        down: new Int8Array(16),
        downScales: new Float32Array(1),
        up: new Int8Array(4),
        upScales: new Float32Array(4),
      };
      const tokenRows = { vocabulary: 4, adapters: [{ matrix, rowIds: tokens }] };
      const layer = { matrix, lora: uploadLoraBranch(gpu, [{ rows: 4, adapters: [factors] }], 16), tokenRows };
      ops.embed(layer, [0]);
      linearWithRows(gpu, row, layer);
    }
  },
};
