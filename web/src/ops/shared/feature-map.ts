import type { Gpu } from "../../gpu/gpu.ts";
import { type ElementType, restride, rowBytes, type SplitTensor, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import { copy } from "../weighted-sum/weighted-sum.ts";

export interface Size {
  readonly width: number;
  readonly height: number;
}

/** A picture's features, [height * width, channels], in strips of whole lines. */
export interface FeatureMap extends SplitTensor, Size {
  readonly channels: number;
}

/** Writes some pixels, changed or not, to another place. */
export type PixelTransform = (from: Tensor, into: Tensor) => void;

/** A strip is this many times smaller than a buffer may be, since the lines that it is made from may take more. */
const STRIPS_IN_A_PART = 4;

export const asFeatureMap = (x: Tensor, { width, height }: Size): FeatureMap => ({
  parts: [x],
  width,
  height,
  channels: x.cols,
});

/** Makes features a strip at a time, each of at most `maxLines`. */
export function inStrips(
  gpu: Gpu,
  size: Omit<FeatureMap, "parts">,
  maxLines: number,
  fill: (firstLine: number, count: number, into: Tensor) => void,
): FeatureMap {
  const { width, height, channels } = size;
  const stripBytes = gpu.tuning.partBytes / STRIPS_IN_A_PART;
  const each = Math.max(1, Math.min(maxLines, Math.floor(stripBytes / (width * rowBytes(channels)))));
  const parts: Tensor[] = [];
  for (let first = 0; first < height; first += each) {
    const count = Math.min(each, height - first);
    // Of one size, so that any strip can take the buffer of any other.
    const strip = gpu.empty(count * width, channels, { minBytes: each < height ? stripBytes : 0 });
    gpu.scope(() => fill(first, count, strip));
    parts.push(strip);
  }
  return { width, height, channels, parts };
}

export function uploadFeatureMap(gpu: Gpu, values: Float32Array, size: Omit<FeatureMap, "parts">): FeatureMap {
  const line = size.width * size.channels;
  return inStrips(gpu, size, Infinity, (first, count, { buffer, rows, cols, stride }) =>
    gpu.write(buffer, 0, restride(values.subarray(first * line, (first + count) * line), rows, cols, cols, stride)),
  );
}

/** Lines as one tensor: a window on their strip where that will do, and else a copy of the given type. */
export function lines(
  gpu: Gpu,
  x: FeatureMap,
  first: number,
  count: number,
  transform?: PixelTransform,
  type: ElementType = "f32",
): Tensor {
  const [start, end] = [first * x.width, (first + count) * x.width];
  let passed = 0;
  const pieces = x.parts.flatMap((strip) => {
    const [from, to] = [Math.max(start, passed), Math.min(end, passed + strip.rows)];
    const piece = { rows: sliceRows(strip, from - passed, to - from), at: from - start };
    passed += strip.rows;
    return from < to ? [piece] : [];
  });
  if (pieces.length === 1 && pieces[0] && !transform) return pieces[0].rows;
  const out = gpu.empty(end - start, x.channels, { type });
  for (const { rows, at } of pieces) {
    const into = sliceRows(out, at, rows.rows);
    if (transform) transform(rows, into);
    else copy(gpu, rows, into);
  }
  return out;
}

export const allLines = (gpu: Gpu, x: FeatureMap, transform?: PixelTransform): Tensor =>
  lines(gpu, x, 0, x.height, transform);
