import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import type { Size } from "../shared/feature-map.ts";
import source from "./patches.wgsl";

const PATCHES = { name: "patches", source };

/** FLUX.2's, over a token's channels. A token then holds each channel's four pixels in turn. */
interface BatchNorm {
  readonly mean: Tensor;
  readonly variance: Tensor;
  readonly eps: number;
}

/** (x - shift) * scale. A token then holds each pixel's channels in turn. */
interface ShiftAndScale {
  readonly shift: number;
  readonly scale: number;
}

export type LatentNorm = BatchNorm | ShiftAndScale;

/** A latent picture's pixels to normalised tokens. `size` is the latent picture's. */
export function patchify(gpu: Gpu, x: Tensor, size: Size, norm: LatentNorm): Tensor {
  return move(gpu, true, { ...size, channels: x.cols }, norm, x, gpu.empty(x.rows / 4, x.cols * 4));
}

export function unpatchify(gpu: Gpu, x: Tensor, size: Size, norm: LatentNorm): Tensor {
  return move(gpu, false, { ...size, channels: x.cols / 4 }, norm, x, gpu.empty(x.rows * 4, x.cols / 4));
}

function move(
  gpu: Gpu,
  toTokens: boolean,
  size: Size & { channels: number },
  norm: LatentNorm,
  x: Tensor,
  out: Tensor,
): Tensor {
  const { width, height, channels } = size;
  gpu.run(
    PATCHES,
    { toTokens, batchNorm: "mean" in norm },
    { width, height, channels, ...norm, x, out },
    ceilDiv(x.rows * x.cols, 64),
  );
  return out;
}
