// Runs the real models on a device that only counts, with blank weights, so that a model of any size takes seconds.

import { openGpu } from "../src/gpu/device.ts";
import { AdapterStack } from "../src/model/adapters.ts";
import type { Tokenizer } from "../src/model/tokenizer.ts";
import type { Weights } from "../src/model/weights.ts";
import { architectureOf } from "../src/runtime/architecture.ts";
import type { Folder } from "../src/weights/folder.ts";
import type { Entry } from "../src/weights/manifest.ts";
import { EntryReader } from "../src/weights/reader.ts";

interface Job {
  /** Each in a shard of its own. */
  readonly entries: readonly Entry[];
  readonly pipeline: string;
  readonly family: string;
  readonly model: object;
  readonly settings: object;
  readonly budget: number;
  readonly rank: number;
  /** A picture's side, or a prompt's tokens. */
  readonly size: number;
  readonly references: number;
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
    return { size, destroy, mapAsync() {}, unmap() {}, getMappedRange: () => new Uint8Array(size).fill(1).buffer };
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

function blankFolder({ entries, family, model }: Job, onRead: (bytes: number) => void): Folder {
  const named = new Map(entries.map((entry) => [entry.name, entry]));
  return {
    manifest: { entries, files: entries, family, model },
    has: (name: string) => named.has(name),
    entry: (name: string) => named.get(name),
    shard: (index: number) => entries[index],
    async read({ bytes }: Entry) {
      onRead(bytes);
      return new Uint8Array(bytes);
    },
  } as unknown as Folder;
}

function blankAdapter({ layers }: Weights, rank: number, wanted: RegExp) {
  const factors = [...layers]
    .filter(([name]) => wanted.test(name))
    .map(([name, { rows, cols }]) => {
      const [down, up] = [new Int8Array(rank * cols), new Int8Array(rows * rank)];
      return [name, { rank, down, up, downScales: new Float32Array(rank), upScales: new Float32Array(rows) }] as const;
    });
  return new Map(factors);
}

/** In bytes: the most held at once, the largest buffer, and the weights read for the last step or token. */
export async function plan(job: Job): Promise<{ peak: number; largest: number; streamed: number }> {
  const { counts, adapter } = countingAdapter();
  let read = 0;
  const marks: number[] = [];
  const mark = () => marks.push(read);
  const gpu = await openGpu(adapter, { memoryBudget: job.budget });
  const base = blankFolder(job, (bytes) => {
    read += bytes;
  });
  const tokenizer = {
    render: () => "",
    encode: () => new Array(job.size).fill(0),
    decode: () => "",
    padId: 0,
  } as unknown as Tokenizer;
  const { weights, method } = architectureOf(job, base).assemble(gpu, tokenizer);
  await weights.prepare(new EntryReader(base, {}));
  const prepare = (adapted: RegExp) =>
    new AdapterStack(gpu, weights.layers).set([{ adapter: blankAdapter(weights, job.rank, adapted), strength: 1 }]);
  const works = {
    async "text-to-image"() {
      prepare(/transformer_blocks/);
      const size = { width: job.size, height: job.size };
      const images = new Array(job.references).fill({ ...size, data: new Uint8ClampedArray(4 * job.size ** 2) });
      await method("generate")({ prompt: "", ...size, steps: STEPS, images, onStep: mark });
    },
    async chat() {
      prepare(/layers/);
      for await (const _ of method("stream")({ prompt: "", maxNewTokens: STEPS, onToken: mark }));
    },
  };
  await works[job.pipeline]();
  return { peak: counts.peak, largest: counts.largest, streamed: (marks.at(-1) ?? 0) - (marks.at(-2) ?? 0) };
}
