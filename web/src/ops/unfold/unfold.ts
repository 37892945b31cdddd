import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import source from "./unfold.wgsl";

const UNFOLD = { name: "unfold", source };

/** Each pair is a height and a width. */
export interface Unfolding {
  readonly size: readonly [number, number];
  readonly kernel: readonly [number, number];
  /** Of zeros, on both sides. */
  readonly padding: readonly [number, number];
  readonly stride: number;
}

/**
 * PyTorch's `unfold`. It makes a convolution into a linear layer, which can be quantised and can take adapters.
 * x: [height * width, channels]. Returns [places, channels * kernel's height * kernel's width].
 */
export function unfold(gpu: Gpu, x: Tensor, { size, kernel, padding, stride }: Unfolding): Tensor {
  const placesAlong = (axis: 0 | 1) => Math.floor((size[axis] + 2 * padding[axis] - kernel[axis]) / stride) + 1;
  const out = gpu.empty(placesAlong(0) * placesAlong(1), x.cols * kernel[0] * kernel[1]);
  const [[height, width], [kernelHeight, kernelWidth], [linesAbove, columnsBefore]] = [size, kernel, padding];
  const shape = { height, width, channels: x.cols, kernelHeight, kernelWidth, linesAbove, columnsBefore };
  const args = { ...shape, step: stride, places: out.rows, placesAcross: placesAlong(1), x, out };
  gpu.run(UNFOLD, {}, args, ceilDiv(out.rows * x.cols, 64));
  return out;
}
