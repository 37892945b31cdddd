import type { DeviceInfo } from "../api.ts";

/** Firefox names no GPU. */
export const UNNAMED = "unnamed GPU";

const NO_WEBGPU =
  "WebGPU is not available here. Use a current Chrome, Edge or Safari. Firefox has it only on some systems.";

export function describeAdapter({ info }: GPUAdapter): Pick<DeviceInfo, "name" | "software"> {
  const name = info.description || [info.vendor, info.architecture, info.device].filter(Boolean).join(" ");
  return { name: name || UNNAMED, software: info.isFallbackAdapter || /swiftshader|llvmpipe/i.test(name) };
}

export async function findAdapter(api: GPU | undefined = globalThis.navigator?.gpu): Promise<GPUAdapter> {
  if (!api && globalThis.isSecureContext === false) {
    throw new Error("Browsers hide WebGPU from pages served over plain http. Open this page over https.");
  }
  if (!api && !globalThis.location) throw new Error("WebGPU is not available here. Under Node, give `load` a `gpu`.");
  if (!api) throw new Error(NO_WEBGPU);
  const adapter = await api.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error("WebGPU found no usable GPU. Turn on the browser's graphics acceleration, or update the driver.");
  }
  return adapter;
}
