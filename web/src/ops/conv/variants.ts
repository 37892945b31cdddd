import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type ElementType, type Tensor } from "../../gpu/tensor.ts";
import { FLOAT32 } from "../../schemes/float32.ts";
import { precisionOf } from "../../tuning/precision.ts";
import { chosenVariant, type VariantSet } from "../../tuning/tunable.ts";
import type { Convolving } from "../matmul/matmul.ts";
import { OPERANDS } from "../matmul/variants.ts";
import addDot from "../shared/add-dot.wgsl";
import patchBody from "./conv-patch.wgsl";

export const PATCH = { name: "conv-patch", op: "convolution", source: addDot + OPERANDS + patchBody };
const PATCH_SIZE = { width: 16, height: 8, outputs: 64 };

/** `gather` is the device's matmul, gathering each pixel's nine neighbours. */
export type ConvolutionVariant = `${"gather" | "patches"}${"" | "-float16"}`;
export const CONVOLUTION: VariantSet<ConvolutionVariant> = { name: "convolution", portable: "gather" };

/** The type for an input that has been normalised. Any other may be too large for float16. */
export const normalisedInputType = (gpu: Gpu): ElementType =>
  precisionOf(chosenVariant(gpu, CONVOLUTION)) === "float16" ? "f16" : "f32";

export function planConvolution(gpu: Gpu, x: Tensor, window: Convolving["window"]): Convolving {
  const float16 = x.type === "f16";
  const precision = float16 ? "float16" : "float32";
  if (chosenVariant(gpu, CONVOLUTION).startsWith("gather") || window.downsample) return { window, precision };
  const patches = ceilDiv(window.width, PATCH_SIZE.width) * ceilDiv(window.pixels / window.width, PATCH_SIZE.height);
  const defines = { scheme: FLOAT32.name, xType: x.type, ragged: true, conv: true, float16 };
  return {
    window,
    precision,
    plan: (outputs) => ({ kernel: PATCH, defines, groups: patches * ceilDiv(outputs, PATCH_SIZE.outputs), precision }),
  };
}
