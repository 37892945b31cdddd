import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../gpu/tensor.ts";
import type { Features } from "./conv.ts";
import source from "./unpatchify.wgsl";

const UNPATCHIFY = { name: "unpatchify", source };

export interface BatchNorm {
  readonly mean: Tensor;
  readonly variance: Tensor;
  readonly eps: number;
}

/** Turns normalised tokens back into a latent picture with twice the width and height. */
export function unpatchify(gpu: Gpu, x: Features, norm: BatchNorm): Features {
  const size = { width: x.width * 2, height: x.height * 2 };
  const out = gpu.empty(x.rows * 4, x.cols / 4);
  gpu.run(UNPATCHIFY, {}, { ...norm, ...size, channels: out.cols, x, out }, ceilDiv(out.rows * out.cols, 64));
  return { ...out, ...size };
}
