import type { Gpu } from "../../gpu/gpu.ts";
import { roundUp, rowBytes } from "../../gpu/tensor.ts";
import { FLOAT32 } from "../../schemes/float32.ts";
import { type Matrix, uploadMatrix } from "../../schemes/matrix.ts";
import { type Linear, linear } from "../matmul/linear.ts";
import { matmul } from "../matmul/matmul.ts";
import { type FeatureMap, inStrips, lines, type PixelTransform } from "../shared/feature-map.ts";
import { normalisedInputType, planConvolution } from "./variants.ts";

function peakOf(values: Float32Array): number {
  let peak = 1e-30;
  for (let i = 0; i < values.length; i++) peak = Math.max(peak, Math.abs(values[i] as number));
  return peak;
}

/**
 * weight: [outputs, inputs, 3, 3], as PyTorch holds it. On the GPU a row is nine taps, each of whole vec4s. It is divided
 * by a power of two, which changes no result in float32, and keeps small weights within float16's range.
 */
export function uploadConv(gpu: Gpu, weight: Float32Array, bias: Float32Array): Matrix {
  const outputs = bias.length;
  const inputs = weight.length / outputs / 9;
  const tapWidth = roundUp(inputs, 4);
  const values = new Float32Array(outputs * 9 * tapWidth);
  const scales = new Float32Array(outputs);
  for (let output = 0; output < outputs; output++) {
    const row = weight.subarray(output * inputs * 9, (output + 1) * inputs * 9);
    const scale = 2 ** Math.ceil(Math.log2(peakOf(row)));
    scales[output] = scale;
    for (let input = 0; input < inputs; input++) {
      for (let tap = 0; tap < 9; tap++)
        values[(output * 9 + tap) * tapWidth + input] = (row[input * 9 + tap] as number) / scale;
    }
  }
  return uploadMatrix(gpu, { scheme: FLOAT32, planes: [values], rows: outputs, cols: 9 * tapWidth, scales, bias });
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
  const maxLines = Math.min(((linesThatFit(x) - 2) << up) >> down, residual ? linesThatFit(residual) : Infinity);
  const type = options.norm ? normalisedInputType(gpu) : "f32";
  const unread = [...x.parts];
  let freedLines = 0;

  return inStrips(gpu, size, maxLines, (firstLine, count, into) => {
    const centre = (line: number) => (line << down) + down;
    const source = (line: number) => Math.min(Math.max(line >> up, 0), x.height - 1);
    const [firstSource, lastSource] = [source(centre(firstLine) - 1), source(centre(firstLine + count - 1) + 1)];
    const window = lines(gpu, x, firstSource, lastSource + 1 - firstSource, options.norm, type);
    const added = residual && lines(gpu, residual, firstLine, count);
    const conv = planConvolution(gpu, window, { ...input, firstLine, pixels: into.rows, firstSource });
    const epilogue = { into, residual: added && shortcut ? linear(gpu, added, shortcut) : added };
    matmul(gpu, { x: window, matrix, firstRow: 0, rows: matrix.rows, conv }, epilogue);

    const nextSource = source(centre(firstLine + count) - 1);
    while (options.consume && unread[0] && freedLines + unread[0].rows / x.width <= nextSource) {
      freedLines += unread[0].rows / x.width;
      gpu.free({ parts: unread.splice(0, 1) });
    }
  });
}
