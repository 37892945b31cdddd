// Times each kernel at the sizes that klein-4B gives it. The tests, not this, check their results.
import { describeAdapter, findAdapter } from "../src/gpu/adapter.ts";
import { openGpu } from "../src/gpu/device.ts";
import type { Gpu } from "../src/gpu/gpu.ts";
import { attention } from "../src/kernels/attention.ts";
import { conv, uploadConv } from "../src/kernels/conv.ts";
import { allLines, asFeatures } from "../src/kernels/features.ts";
import { groupNorm } from "../src/kernels/group-norm.ts";
import { linear } from "../src/kernels/linear.ts";
import { uploadMatrix } from "../src/kernels/matrix.ts";
import { modulatedNorm } from "../src/kernels/norm.ts";
import { setStrengths, uploadSidePath } from "../src/kernels/side-path.ts";
import { medianTime } from "./timing.ts";

const floats = (count: number) => new Float32Array(count).map(() => Math.random() - 0.5);
const steps = (count: number) => new Int8Array(count).map(() => Math.random() * 254 - 127);
const filled = (gpu: Gpu, rows: number, cols: number) => gpu.upload(floats(rows * cols), rows, cols);

function sidePath(gpu: Gpu, rank: number, outputs: number, inputs: number) {
  const stack = [
    {
      rank,
      down: steps(rank * inputs),
      downScales: floats(rank),
      up: steps(outputs * rank),
      upScales: floats(outputs),
    },
  ];
  const side = uploadSidePath(gpu, stack, outputs, inputs);
  setStrengths(gpu, side, stack, [1]);
  return side;
}

/** Each uploads its operands, and returns the work to time. */
export const WORK = {
  linear(gpu: Gpu, rows: number, outputs: number, inputs: number, rank: number) {
    const x = filled(gpu, rows, inputs);
    const matrix = uploadMatrix(gpu, { values: steps(outputs * inputs), rows: outputs, cols: inputs });
    const side = rank ? sidePath(gpu, rank, outputs, inputs) : undefined;
    return () => linear(gpu, x, { matrix, side });
  },
  attention(gpu: Gpu, tokens: number, heads: number, headDim: number) {
    const operand = () => filled(gpu, tokens, heads * headDim);
    const [q, k, v] = [operand(), operand(), operand()];
    return () => attention(gpu, q, k, v, { headDim });
  },
  conv(gpu: Gpu, side: number, channels: number) {
    const x = asFeatures(filled(gpu, side * side, channels), { width: side, height: side });
    const matrix = uploadConv(gpu, floats(9 * channels * channels), floats(channels));
    return () => conv(gpu, x, matrix);
  },
  groupNorm(gpu: Gpu, side: number, channels: number) {
    const [x, weight] = [
      asFeatures(filled(gpu, side * side, channels), { width: side, height: side }),
      filled(gpu, 1, channels),
    ];
    return () => allLines(gpu, x, groupNorm(gpu, x, { weight, bias: weight, groups: 32, eps: 1e-6 }, { silu: true }));
  },
  norm(gpu: Gpu, tokens: number, width: number) {
    const [x, scale] = [filled(gpu, tokens, width), filled(gpu, 1, width)];
    return () => modulatedNorm(gpu, x, { scale, shift: scale }, 1e-6);
  },
};

export const device = async () => describeAdapter(await findAdapter());

export async function time({ name, sizes }: { name: keyof typeof WORK; sizes: [number, number, number, number] }) {
  const gpu = await openGpu(await findAdapter());
  const work = WORK[name](gpu, ...sizes);
  const milliseconds = await medianTime(
    () => gpu.scope(() => void work()),
    () => gpu.finish(),
  );
  gpu.destroy();
  return milliseconds;
}
