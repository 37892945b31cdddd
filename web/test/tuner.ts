// Runs the tuner on real kernels and a made-up clock, so that a test can describe any device.
import "./reuse-devices.js";
import { findAdapter } from "../src/gpu/adapter.ts";
import { planMatmul } from "../src/ops/matmul/variants.ts";
import { TUNABLE_OPS } from "../src/ops/tunables.ts";
import { INT8 } from "../src/schemes/int8.ts";
import { openTunedGpu } from "../src/tuning/tune.ts";

/** Each pattern is matched against a kernel's label and source. */
interface Pretence {
  readonly name: string;
  /** Milliseconds a dispatch, from the first pattern that matches. Otherwise 100. */
  readonly costs: Record<string, number>;
  /** Milliseconds that each workgroup adds, found in the same way. Otherwise none. */
  readonly workgroupCosts?: Record<string, number>;
  /** In the kernels that match, replaces one text with another. */
  readonly fault?: [pattern: string, text: string, faulty: string];
  readonly without?: string[];
  /** A wait for the GPU ends at a multiple of this. */
  readonly tick?: number;
  /** The tab is hidden during the race. */
  readonly hiding?: boolean;
  /** The page stands still for a second during this wait for the GPU, counting from 1. */
  readonly pausedWait?: number;
  /** Afterwards, a product of this many rows and many outputs is planned. */
  readonly plannedRows?: number;
  readonly abortAt?: number;
  /** Is written over the choice that was kept. */
  readonly damage?: object;
  /** The ops to tune besides the reduction. Default: the matmul. */
  readonly ops?: string[];
  readonly precision?: string;
  readonly matrixShapes?: object[];
}

let [now, dispatches, waits, largestBuffer, workgroupCost, checking] = [0, 0, 0, 0, 0, false];
let cancel: AbortController;
let pretence: Pretence;
const matches = (pattern: string, text: string) => new RegExp(pattern, "s").test(text);
const costOf = (source: string, costs: Record<string, number> = {}) =>
  Object.entries(costs).find(([pattern]) => matches(pattern, source))?.[1];
const costs = new WeakMap<object, { dispatch: number; workgroup: number }>();

function around({ prototype }, name: string, replacement) {
  const usual = prototype[name];
  prototype[name] = function (...given) {
    return replacement(usual.bind(this), ...given);
  };
}

performance.now = () => now;
around(GPUDevice, "createShaderModule", (usual, { label, code }) => {
  const [pattern, text, faulty] = pretence.fault ?? ["$.", "", ""];
  const module = usual({ label, code: matches(pattern, label + code) ? code.replace(text, faulty) : code });
  costs.set(module, {
    dispatch: costOf(label + code, pretence.costs) ?? 100,
    workgroup: costOf(label + code, pretence.workgroupCosts) ?? 0,
  });
  return module;
});
around(GPUDevice, "createComputePipeline", (usual, descriptor) => {
  const pipeline = usual(descriptor);
  costs.set(pipeline, costs.get(descriptor.compute.module));
  return pipeline;
});
around(GPUComputePassEncoder, "setPipeline", (usual, pipeline) => {
  now += costs.get(pipeline).dispatch;
  workgroupCost = costs.get(pipeline).workgroup;
  dispatches++;
  if (now >= pretence.abortAt) cancel.abort(new Error("Stopped."));
  usual(pipeline);
});
around(GPUQueue, "onSubmittedWorkDone", (usual) => {
  if (++waits === pretence.pausedWait) now += 1000;
  if (pretence.hiding) document.dispatchEvent(new Event("visibilitychange"));
  if (pretence.tick) now = (Math.floor(now / pretence.tick) + 1) * pretence.tick;
  return usual();
});
// Only the work between an upload and a read-back is checked. The rest is for the clock, and need not run.
around(GPUQueue, "writeBuffer", (usual, buffer, ...rest) => {
  checking ||= (buffer.usage & GPUBufferUsage.STORAGE) !== 0;
  largestBuffer = Math.max(largestBuffer, buffer.size);
  usual(buffer, ...rest);
});
around(GPUBuffer, "mapAsync", (usual, ...given) => {
  checking = false;
  return usual(...given);
});
around(GPUComputePassEncoder, "dispatchWorkgroups", (usual, count) => {
  now += count * workgroupCost;
  if (checking) usual(count);
});

export async function tune(given: Pretence) {
  [pretence, now, dispatches, waits, largestBuffer, cancel] = [given, 0, 0, 0, 0, new AbortController()];
  const real = await findAdapter();
  const adapter = {
    info: { description: given.name, subgroupMaxSize: 4, subgroupMatrixConfigs: given.matrixShapes },
    features: new Set(
      [...real.features, "chromium-experimental-subgroup-matrix"].filter(
        (feature) => !given.without?.includes(feature),
      ),
    ),
    limits: real.limits,
    // Every pretence gets the same device, so that each kernel is compiled once.
    async requestDevice(descriptor) {
      const requiredFeatures = ["shader-f16", "subgroups"].filter((feature) => real.features.has(feature));
      const device = await real.requestDevice({ ...descriptor, requiredFeatures });
      return Object.defineProperty(device, "features", { value: adapter.features, configurable: true });
    },
  } as unknown as GPUAdapter;
  try {
    const { ops = ["matmul"], precision = "float16" } = given;
    const tuned = TUNABLE_OPS.filter(({ name }) => name === "reduction" || ops.includes(name));
    const gpu = await openTunedGpu(adapter, tuned, { precision }, cancel.signal);
    gpu.destroy();
    Object.assign(gpu.tuning.variants, given.damage);
    const { variants, submissionWork } = gpu.tuning;
    const product = { scheme: INT8, input: { type: "f32", cols: 2048 }, rows: given.plannedRows, lines: 16384 };
    const planned = given.plannedRows && planMatmul(gpu, product).groups;
    const held = gpu.memory.used;
    return { variants, submissionWork, planned, dispatches, waits, milliseconds: now, largestBuffer, held };
  } catch (error) {
    if (error !== cancel.signal.reason) throw error;
    return { stoppedAt: now };
  }
}
