import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import { usesFloat16 } from "../../tuning/precision.ts";
import type { FeatureMap } from "../shared/feature-map.ts";
import source from "./pixels.wgsl";

const PIXELS = { name: "pixels", source, types: { out: "u32" } } as const;

/** A picture's strips as one row, each of whose elements is a pixel's four bytes. */
export function toPixels(gpu: Gpu, { parts, width, height }: FeatureMap): Tensor {
  const out = gpu.empty(1, width * height, { type: "u32" });
  let firstPixel = 0;
  for (const x of parts) {
    gpu.run(PIXELS, { float16: usesFloat16(gpu.tuning) }, { pixels: x.rows, x, firstPixel, out }, ceilDiv(x.rows, 64));
    firstPixel += x.rows;
  }
  return out;
}
