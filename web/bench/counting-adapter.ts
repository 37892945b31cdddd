// A GPU that only counts, under WebGPU's default limits. It is made of plain objects, so that it takes no time itself.

const DEFAULT_LIMITS = { maxStorageBufferBindingSize: 2 ** 27, maxBufferSize: 2 ** 28 };
const nothing = () => {};
const made = () => ({});
let zeros = new ArrayBuffer(0);

/** Weights for it. They all share their memory, which would otherwise take seconds to allocate. */
export function blankBytes(bytes: number): Uint8Array {
  if (zeros.byteLength < bytes) zeros = new ArrayBuffer(bytes);
  return new Uint8Array(zeros, 0, bytes);
}

export function countingAdapter() {
  const counts = { held: 0, peak: 0, largest: 0, dispatches: 0 };
  const createBuffer = ({ size }: GPUBufferDescriptor) => {
    counts.held += size;
    Object.assign(counts, { peak: Math.max(counts.peak, counts.held), largest: Math.max(counts.largest, size) });
    const destroy = () => {
      counts.held -= size;
    };
    const getMappedRange = (_: number, bytes: number) => new Uint32Array(bytes / 4).fill(1).buffer;
    return { size, destroy, mapAsync: nothing, unmap: nothing, getMappedRange };
  };
  const pass = {
    setPipeline: nothing,
    setBindGroup: nothing,
    dispatchWorkgroups: () => counts.dispatches++,
    end: nothing,
  };
  const encoder = { beginComputePass: () => pass, copyBufferToBuffer: nothing, finish: made };
  const device = {
    createBuffer,
    createBindGroup: made,
    createBindGroupLayout: made,
    createPipelineLayout: made,
    createShaderModule: made,
    createComputePipeline: made,
    createCommandEncoder: () => encoder,
    pushErrorScope: nothing,
    popErrorScope: () => null,
    queue: { writeBuffer: nothing, submit: nothing, async onSubmittedWorkDone() {} },
    lost: new Promise(nothing),
  };
  const adapter = {
    info: { description: "counter" },
    features: new Set(),
    limits: DEFAULT_LIMITS,
    requestDevice: () => device,
  };
  return { counts, adapter: adapter as unknown as GPUAdapter };
}
