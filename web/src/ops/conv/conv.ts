import type { Gpu } from "../../gpu/gpu.ts";
import { roundUp, rowBytes } from "../../gpu/tensor.ts";
import { FLOAT32 } from "../../schemes/float32.ts";
import { type Matrix, uploadMatrix } from "../../schemes/matrix.ts";
import { type Linear, linear } from "../matmul/linear.ts";
import { matmul } from "../matmul/matmul.ts";
import { type FeatureMap, inStrips, lines, type PixelTransform } from "../shared/feature-map.ts";

/** weight: [outputs, inputs, 3, 3], as PyTorch holds it. On the GPU a row is nine taps, each of whole vec4s. */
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
  return uploadMatrix(gpu, { scheme: FLOAT32, planes: [values], rows: outputs, cols: 9 * tapWidth, bias });
}

export interface Convolution {
  /** Is applied to x first. */
  readonly norm?: PixelTransform;
  /** Makes each pixel of x into four first. */
  readonly upsample?: boolean | undefined;
  /** Takes every second pixel of the result. */
  readonly downsample?: boolean | undefined;
  readonly residual?: FeatureMap;
  /** Is applied to the residual. */
  readonly shortcut?: Linear | undefined;
  /** Frees x as it goes, so that the result can take its buffers. */
  readonly consume?: boolean;
}

/** 3 x 3, padded with zeros. Each strip is given the lines of x around it, so there are no seams. */
export function conv(gpu: Gpu, x: FeatureMap, matrix: Matrix, options: Convolution = {}): FeatureMap {
  const { upsample = false, downsample = false, residual, shortcut } = options;
  const [up, down] = [Number(upsample), Number(downsample)];
  const input = { width: x.width << up, height: x.height << up, upsample, downsample };
  const size = { width: input.width >> down, height: input.height >> down, channels: matrix.rows };
  const linesThatFit = (of: FeatureMap) => Math.floor(gpu.tuning.partBytes / (of.width * rowBytes(of.channels)));
  const mostLines = Math.min(((linesThatFit(x) - 2) << up) >> down, residual ? linesThatFit(residual) : Infinity);
  const unread = [...x.parts];
  let freedLines = 0;

  return inStrips(gpu, size, mostLines, (firstLine, count, into) => {
    const centre = (line: number) => (line << down) + down;
    const source = (line: number) => Math.min(Math.max(line >> up, 0), x.height - 1);
    const [firstSource, lastSource] = [source(centre(firstLine) - 1), source(centre(firstLine + count - 1) + 1)];
    const window = lines(gpu, x, firstSource, lastSource + 1 - firstSource, options.norm);
    const added = residual && lines(gpu, residual, firstLine, count);
    const conv = { ...input, firstLine, pixels: into.rows, firstSource };
    const epilogue = { into, residual: added && shortcut ? linear(gpu, added, shortcut) : added };
    matmul(gpu, { x: window, matrix, firstRow: 0, rows: matrix.rows, conv }, epilogue);

    const nextSource = source(centre(firstLine + count) - 1);
    while (options.consume && unread[0] && freedLines + unread[0].rows / x.width <= nextSource) {
      freedLines += unread[0].rows / x.width;
      gpu.free({ parts: unread.splice(0, 1) });
    }
  });
}
