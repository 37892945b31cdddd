import { describeAdapter } from "./adapter.ts";
import { Gpu, type Tuning } from "./gpu.ts";

const DEFAULT_BINDING_BYTES = 128 * 2 ** 20;
// Kernels index with 32 bits, and some drivers treat the top one as a sign.
const LARGEST_BINDING_BYTES = 2 ** 31 - 256;

export async function openGpu(adapter: GPUAdapter, tuning: Partial<Tuning> = {}): Promise<Gpu> {
  const { maxStorageBufferBindingSize, maxBufferSize } = adapter.limits;
  const activationBytes =
    tuning.activationBytes ?? Math.min(maxStorageBufferBindingSize, maxBufferSize, LARGEST_BINDING_BYTES);
  // Everything runs within the default limits. Larger buffers, where there are any, only allow larger pictures.
  const device = await adapter.requestDevice({
    requiredLimits: { maxStorageBufferBindingSize: activationBytes, maxBufferSize: activationBytes },
  });
  const kernels = describeAdapter(adapter).software ? "software" : "hardware";
  return new Gpu(device, { kernels, matrixBytes: DEFAULT_BINDING_BYTES, ...tuning, activationBytes });
}
