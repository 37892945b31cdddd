import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import type { Size } from "../shared/feature-map.ts";
import source from "./patches.wgsl";

const PATCHES = { name: "patches", source };

export interface BatchNorm {
  readonly mean: Tensor;
  readonly variance: Tensor;
  readonly eps: number;
}

/** A latent picture's pixels to normalised tokens. `size` is the latent picture's. */
export function patchify(gpu: Gpu, x: Tensor, size: Size, norm: BatchNorm): Tensor {
  return move(gpu, true, { ...size, channels: x.cols }, norm, x, gpu.empty(x.rows / 4, x.cols * 4));
}

export function unpatchify(gpu: Gpu, x: Tensor, size: Size, norm: BatchNorm): Tensor {
  return move(gpu, false, { ...size, channels: x.cols / 4 }, norm, x, gpu.empty(x.rows * 4, x.cols / 4));
}

function move(
  gpu: Gpu,
  toTokens: boolean,
  size: Size & { channels: number },
  norm: BatchNorm,
  x: Tensor,
  out: Tensor,
): Tensor {
  const [{ width, height, channels }, { mean, variance, eps }] = [size, norm];
  gpu.run(
    PATCHES,
    { toTokens },
    { width, height, channels, mean, variance, eps, x, out },
    ceilDiv(x.rows * x.cols, 64),
  );
  return out;
}
