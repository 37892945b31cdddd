// Rounds float32 activations of any size for a matmul that multiplies in a narrower type. Only it can read the result.
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, roundUp, type Tensor } from "../../gpu/tensor.ts";
import nearestFloat16 from "../shared/nearest-float16.wgsl";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import shared from "./quantise.wgsl";
import float16Body from "./quantise-float16.wgsl";
import int8Body from "./quantise-int8.wgsl";

// If a browser refuses either, the matmul that needs it gives way.
const FLOAT16 = {
  ...reductionKernel("quantise-float16", shared, nearestFloat16, float16Body),
  op: "matmul",
  types: { out: "f16" },
} as const;
const INT8 = { name: "quantise-int8", op: "matmul", source: shared + int8Body, types: { out: "u32" } } as const;
export const DEFINITION = [FLOAT16, INT8];

const BLOCK = 32;
const BLOCK_WORDS = BLOCK / 4 + 2;

export function quantiseToFloat16(gpu: Gpu, x: Tensor): Tensor {
  const out = gpu.empty(x.rows, roundUp(x.cols, 4) + 4, { type: "f16" });
  runReduction(gpu, FLOAT16, { items: x.rows, lanes: 64 }, { rows: x.rows, cols: x.cols, x, out });
  return out;
}

export function quantiseToInt8(gpu: Gpu, x: Tensor): Tensor {
  const blocks = ceilDiv(x.cols, BLOCK);
  const out = gpu.empty(x.rows, blocks * BLOCK_WORDS, { type: "u32" });
  gpu.run(INT8, {}, { rows: x.rows, cols: x.cols, x, out }, ceilDiv(x.rows * blocks, 64));
  return out;
}
