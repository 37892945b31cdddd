// What `webpack-lora bench` times. The tests, not this, check the kernels' results.
import type { Gpu } from "../gpu/gpu.ts";
import { rowBytes } from "../gpu/tensor.ts";
import { attention, attentionType } from "../ops/attention/attention.ts";
import { type Convolution, conv, uploadConv } from "../ops/conv/conv.ts";
import { normalisedInputType } from "../ops/conv/variants.ts";
import { groupNorm } from "../ops/group-norm/group-norm.ts";
import { linear } from "../ops/matmul/linear.ts";
import { sampleFactors } from "../ops/matmul/trial.ts";
import { modulatedNorm } from "../ops/norm/norm.ts";
import { rope, uploadAngles } from "../ops/rope/rope.ts";
import { allLines, asFeatureMap } from "../ops/shared/feature-map.ts";
import { setStrengths, uploadLoraBranch } from "../ops/shared/lora-branch.ts";
import { copy } from "../ops/weighted-sum/weighted-sum.ts";
import { INT8 } from "../schemes/int8.ts";
import { uploadMatrix } from "../schemes/matrix.ts";
import { sampleFloats, sampleInt8s } from "../tuning/sample-values.ts";

export interface Work {
  readonly run: () => unknown;
  /** The same with an adapter. */
  readonly adapted?: () => unknown;
  readonly operations: number;
  /** Of its operands and its result, each counted once. */
  readonly bytes: number;
}

const filled = (gpu: Gpu, rows: number, cols: number) => gpu.upload(sampleFloats(rows * cols, 1), rows, cols);
const features = (gpu: Gpu, height: number, width: number, channels: number) =>
  asFeatureMap(filled(gpu, height * width, channels), { width, height });

/** Each uploads its operands. */
export const WORK = {
  matmul(gpu: Gpu, rows: number, outputs: number, inputs: number, rank: number): Work {
    const x = filled(gpu, rows, inputs);
    const matrix = uploadMatrix(gpu, {
      scheme: INT8,
      planes: [sampleInt8s(outputs * inputs, 2)],
      rows: outputs,
      cols: inputs,
    });
    const sections = [{ rows: outputs, adapters: [sampleFactors(rank, outputs, inputs)] }];
    const lora = uploadLoraBranch(gpu, sections, inputs);
    setStrengths(gpu, lora, sections, [[1]]);
    return {
      run: () => linear(gpu, x, { matrix }),
      adapted: () => linear(gpu, x, { matrix, lora }),
      operations: 2 * rows * outputs * inputs,
      bytes: outputs * inputs + 4 * rows * (inputs + outputs),
    };
  },
  "matrix-vector"(gpu: Gpu, outputs: number, inputs: number, rank: number): Work {
    return WORK.matmul(gpu, 1, outputs, inputs, rank);
  },
  attention(gpu: Gpu, tokens: number, heads: number, headDim: number): Work {
    const width = heads * headDim;
    const operand = () => copy(gpu, filled(gpu, tokens, width), gpu.empty(tokens, width, { type: attentionType(gpu) }));
    const [q, k, v] = [operand(), operand(), operand()];
    const run = () => attention(gpu, q, k, v, { headDim });
    return { run, operations: 4 * tokens ** 2 * width, bytes: 4 * tokens * rowBytes(width, q.type) };
  },
  convolution(gpu: Gpu, height: number, width: number, channels: number): Work {
    const [x, values] = [features(gpu, height, width, channels), height * width * channels];
    const matrix = uploadConv(gpu, sampleFloats(9 * channels ** 2, 2), sampleFloats(channels, 3));
    // Only what a norm has written may be float16, so there a copy stands for one.
    const narrowing: Convolution = { norm: (from, into) => void copy(gpu, from, into) };
    const run = () => conv(gpu, x, matrix, normalisedInputType(gpu) === "f16" ? narrowing : {});
    return { run, operations: 18 * values * channels, bytes: 8 * values + 36 * channels ** 2 };
  },
  "group norm"(gpu: Gpu, height: number, width: number, channels: number): Work {
    const [x, weight] = [features(gpu, height, width, channels), filled(gpu, 1, channels)];
    const norm = { weight, bias: weight, groups: 32, eps: 1e-6 };
    const run = () => allLines(gpu, x, groupNorm(gpu, x, norm, { silu: true }));
    return { run, operations: 0, bytes: 8 * height * width * channels };
  },
  "layer norm"(gpu: Gpu, tokens: number, width: number): Work {
    const [x, scale] = [filled(gpu, tokens, width), filled(gpu, 1, width)];
    return {
      run: () => modulatedNorm(gpu, x, { scale, shift: scale }, 1e-6),
      operations: 0,
      bytes: 8 * tokens * width,
    };
  },
  RoPE(gpu: Gpu, tokens: number, heads: number, headDim: number): Work {
    const [x, norm] = [filled(gpu, tokens, heads * headDim), filled(gpu, 1, headDim)];
    const angles = uploadAngles(gpu, tokens, headDim, (token, pair) => token / (1 + pair));
    const run = () => rope(gpu, x, { angles, norm, pairs: "adjacent", eps: 1e-6 });
    return { run, operations: 0, bytes: 8 * tokens * x.cols };
  },
};
