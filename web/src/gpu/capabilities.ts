// What a device can do beyond WebGPU's minimum, as far as a kernel makes use of it.

/** A product of subgroup matrices that the hardware has: [M, K] times [K, N]. */
export interface MatrixShape {
  readonly componentType: string;
  readonly resultComponentType: string;
  readonly M: number;
  readonly N: number;
  readonly K: number;
}

export interface Capabilities {
  readonly float16: boolean;
  readonly subgroups: boolean;
  readonly widestSubgroup: number;
  /** Whether a workgroup may have 32 KiB of memory. Every device allows 16. */
  readonly largeWorkgroupMemory: boolean;
  readonly matrixShapes: readonly MatrixShape[];
}

const SUBGROUP_MATRIX = "chromium-experimental-subgroup-matrix";
const FEATURES = ["shader-f16", "subgroups", SUBGROUP_MATRIX];
const LARGE_WORKGROUP_BYTES = 32768;

export function capabilitiesOf({ features, limits, info }: GPUAdapter): Capabilities {
  const { subgroupMatrixConfigs = [] } = info as { subgroupMatrixConfigs?: Iterable<MatrixShape> };
  return {
    float16: features.has("shader-f16"),
    subgroups: features.has("subgroups"),
    widestSubgroup: info.subgroupMaxSize,
    largeWorkgroupMemory: limits.maxComputeWorkgroupStorageSize >= LARGE_WORKGROUP_BYTES,
    matrixShapes: features.has(SUBGROUP_MATRIX) ? [...subgroupMatrixConfigs] : [],
  };
}

/** What a device must be asked for to have its adapter's capabilities. */
export function requirementsOf(adapter: GPUAdapter, { timestamps }: { timestamps: boolean }) {
  const wanted = [...FEATURES, ...(timestamps ? ["timestamp-query"] : [])];
  return {
    features: wanted.filter((feature) => adapter.features.has(feature)) as GPUFeatureName[],
    limits: capabilitiesOf(adapter).largeWorkgroupMemory
      ? { maxComputeWorkgroupStorageSize: LARGE_WORKGROUP_BYTES }
      : {},
  };
}
