import type { Gpu } from "../gpu/gpu.ts";
import { roundUp, type Tensor } from "../gpu/tensor.ts";
import { type Epilogue, matmul } from "./matmul.ts";
import { type Matrix, uploadMatrix } from "./matrix.ts";

/** A picture's features: [height * width, channels], row by row. */
export interface Features extends Tensor {
  readonly width: number;
  readonly height: number;
}

/** weight: [outputs, inputs, 3, 3], as PyTorch holds it. On the GPU a row is nine taps, each of whole quads. */
export function uploadConv(gpu: Gpu, weight: Float32Array, bias: Float32Array): Matrix {
  const outputs = bias.length;
  const inputs = weight.length / outputs / 9;
  const tapWidth = roundUp(inputs, 4);
  const values = new Float32Array(outputs * 9 * tapWidth);
  let from = 0;
  for (let output = 0; output < outputs; output++) {
    for (let input = 0; input < inputs; input++) {
      for (let tap = 0; tap < 9; tap++) values[(output * 9 + tap) * tapWidth + input] = weight[from++] as number;
    }
  }
  return uploadMatrix(gpu, { values, rows: outputs, cols: 9 * tapWidth, bias });
}

/** 3 x 3, padded with zeros. With `upsample`, each pixel of x is first made into four. */
export function conv(gpu: Gpu, x: Features, matrix: Matrix, options: Epilogue & { upsample?: boolean } = {}): Features {
  const { upsample = false } = options;
  const size = { width: x.width * (upsample ? 2 : 1), height: x.height * (upsample ? 2 : 1) };
  const product = { x, matrix, firstRow: 0, rows: matrix.rows, conv: { ...size, upsample } };
  return { ...matmul(gpu, product, options), ...size };
}
