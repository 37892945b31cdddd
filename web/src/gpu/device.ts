import { describeAdapter } from "./adapter.ts";
import { defaultBudget } from "./budget.ts";
import { capabilitiesOf, requirementsOf } from "./capabilities.ts";
import { Gpu } from "./gpu.ts";
import { USUAL_WORK } from "./submissions.ts";
import type { Tuning } from "./tuning.ts";

const DEFAULT_BINDING_BYTES = 128 * 2 ** 20;
// Kernels index with 32 bits, and some drivers treat the top one as a sign.
const LARGEST_BINDING_BYTES = 2 ** 31 - 256;

export async function openGpu(adapter: GPUAdapter, tuning: Partial<Tuning> = {}): Promise<Gpu> {
  const { maxStorageBufferBindingSize, maxBufferSize } = adapter.limits;
  const bufferBytes = tuning.bufferBytes ?? Math.min(maxStorageBufferBindingSize, maxBufferSize, LARGEST_BINDING_BYTES);
  const { features, limits } = requirementsOf(adapter, { timestamps: tuning.profiler !== undefined });
  // Larger buffers than the default, where there are any, only allow pictures over 2048 px and very long texts.
  const device = await adapter.requestDevice({
    requiredFeatures: features,
    requiredLimits: { ...limits, maxStorageBufferBindingSize: bufferBytes, maxBufferSize: bufferBytes },
  });
  return new Gpu(device, {
    variants: {},
    refused: [],
    capabilities: capabilitiesOf(adapter),
    precision: "int8",
    fewestTiles: 64,
    compactKernels: false,
    roundsBuffers: false,
    bufferBytes,
    partBytes: Math.min(bufferBytes, DEFAULT_BINDING_BYTES),
    memoryBudget: defaultBudget(globalThis.navigator ?? {}),
    submissionWork: USUAL_WORK[describeAdapter(adapter).software ? "software" : "hardware"],
    ...tuning,
  });
}
