import type { DeviceInfo } from "../api.ts";
import { Gpu, type Tuning } from "./gpu.ts";

const DEFAULT_BINDING_BYTES = 128 * 2 ** 20;
// Kernels index with 32 bits, and some drivers treat the top one as a sign.
const LARGEST_BINDING_BYTES = 2 ** 31 - 256;

export function describeAdapter({ info }: GPUAdapter): DeviceInfo {
  const name = info.description || [info.vendor, info.architecture, info.device].filter(Boolean).join(" ");
  return { name: name || "unnamed GPU", software: info.isFallbackAdapter || /swiftshader|llvmpipe/i.test(name) };
}

export async function findAdapter(api: GPU | undefined = globalThis.navigator?.gpu): Promise<GPUAdapter> {
  if (!api && globalThis.isSecureContext === false) {
    throw new Error("Browsers hide WebGPU from pages served over plain http. Open this page over https.");
  }
  if (!api) throw new Error("WebGPU is not available here. Use a current Chrome, Edge, Safari or Firefox.");
  const adapter = await api.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error("WebGPU found no usable GPU. Turn on the browser's graphics acceleration, or update the driver.");
  }
  return adapter;
}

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
