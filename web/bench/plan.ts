// Runs the real models on a device that only counts, with blank weights, so that a model of any size takes seconds.

import { openGpu } from "../src/gpu/device.ts";
import { type Described, madeUpModel } from "./made-up-model.ts";

interface Job extends Described {
  readonly budget: number;
  /** A picture's side, or a prompt's tokens. */
  readonly size: number;
  readonly references: number;
  /** Makes it training, of these layers or of the usual ones. */
  readonly trained?: "all-linear" | "usual";
}

const DEFAULT_LIMITS = { maxStorageBufferBindingSize: 2 ** 27, maxBufferSize: 2 ** 28 };
const STEPS = 3;

function countingAdapter() {
  const counts = { held: 0, peak: 0, largest: 0 };
  const idle: object = new Proxy({}, { get: (_, name) => (name === "then" ? undefined : () => idle) });
  const createBuffer = ({ size }: GPUBufferDescriptor) => {
    counts.held += size;
    Object.assign(counts, { peak: Math.max(counts.peak, counts.held), largest: Math.max(counts.largest, size) });
    const destroy = () => {
      counts.held -= size;
    };
    return {
      size,
      destroy,
      mapAsync() {},
      unmap() {},
      getMappedRange: (_: number, bytes: number) => new Uint32Array(bytes / 4).fill(1).buffer,
    };
  };
  const queue = { writeBuffer() {}, submit() {}, async onSubmittedWorkDone() {} };
  const own = { createBuffer, queue, lost: new Promise(() => {}), popErrorScope: () => null };
  const device = new Proxy(own, { get: (_, name) => Reflect.get(own, name) ?? Reflect.get(idle, name) });
  const adapter = {
    info: { description: "counter" },
    features: new Set(),
    limits: DEFAULT_LIMITS,
    requestDevice: () => device,
  };
  return { counts, adapter: adapter as unknown as GPUAdapter };
}

/** In bytes: the most held at once, the largest buffer, and the weights read for the last step or token. */
export async function plan(job: Job): Promise<{ peak: number; largest: number; streamed: number }> {
  const { counts, adapter } = countingAdapter();
  let read = 0;
  const marks: number[] = [];
  const mark = () => marks.push(read);
  const gpu = await openGpu(adapter, { memoryBudget: job.budget });
  const { method, train, useAdapter } = await madeUpModel(gpu, job, job.size, ({ bytes }) => {
    read += bytes;
    return new Uint8Array(bytes);
  });
  useAdapter(!job.trained);
  const works = {
    async "text-to-image"() {
      const size = { width: job.size, height: job.size };
      const images = new Array(job.references).fill({ ...size, data: new Uint8ClampedArray(4 * job.size ** 2) });
      await method("generate")({ prompt: "", ...size, steps: STEPS, images, onStep: mark });
    },
    async chat() {
      for await (const _ of method("stream")({ prompt: "", maxNewTokens: STEPS, onToken: mark }));
    },
  };
  const targets = job.trained === "usual" ? undefined : job.trained;
  await (job.trained ? train({ steps: STEPS, targets, side: job.size }, mark) : works[job.pipeline]());
  return { peak: counts.peak, largest: counts.largest, streamed: (marks.at(-1) ?? 0) - (marks.at(-2) ?? 0) };
}
