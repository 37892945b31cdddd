// Runs the real pipelines on a device that only counts, with blank weights, so that a model of any size takes seconds.

import { type DecoderConfig, languageModel } from "../src/families/llama.ts";
import { openGpu } from "../src/gpu/device.ts";
import { AdapterStack } from "../src/model/adapters.ts";
import type { Tokenizer } from "../src/model/tokenizer.ts";
import { Weights } from "../src/model/weights.ts";
import { JobQueue } from "../src/runtime/queue.ts";
import { Chat } from "../src/tasks/chat/chat.ts";
import { type KleinConfig, klein, TextToImage } from "../src/tasks/text-to-image/text-to-image.ts";
import type { Folder } from "../src/weights/folder.ts";
import type { Entry } from "../src/weights/manifest.ts";
import type { ImageSettings } from "../src/weights/site.ts";

interface Job {
  /** Each in a shard of its own. */
  readonly entries: readonly Entry[];
  readonly model: KleinConfig | DecoderConfig;
  readonly settings: ImageSettings;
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

function blankFolder(entries: readonly Entry[], onRead: (bytes: number) => void): Folder {
  const named = new Map(entries.map((entry) => [entry.name, entry]));
  return {
    manifest: { entries, files: entries },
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
  const weights = new Weights(
    gpu,
    blankFolder(job.entries, (bytes) => {
      read += bytes;
    }),
  );
  const queue = new JobQueue(gpu, weights);
  const tokenizer = {
    render: () => "",
    encode: () => new Array(job.size).fill(0),
    decode: () => "",
    padId: 0,
  } as unknown as Tokenizer;
  const prepare = async (adapted: RegExp) => {
    await weights.prepare({});
    new AdapterStack(gpu, weights.layers).set([{ adapter: blankAdapter(weights, job.rank, adapted), strength: 1 }]);
  };

  if ("vae" in job.model) {
    const pipeline = new TextToImage(queue, klein(weights, job.model), tokenizer, job.settings, () => STEPS);
    await prepare(/transformer_blocks/);
    const size = { width: job.size, height: job.size };
    const images = new Array(job.references).fill({ ...size, data: new Uint8ClampedArray(4 * job.size ** 2) });
    await pipeline.generate({ prompt: "", ...size, images, onStep: mark });
  } else {
    const pipeline = new Chat(queue, languageModel(weights, job.model), tokenizer, {
      system: null,
      max_new_tokens: STEPS,
      stop_tokens: [],
    });
    await prepare(/layers/);
    for await (const _ of pipeline.stream({ prompt: "", onToken: mark }));
  }
  return { peak: counts.peak, largest: counts.largest, streamed: (marks.at(-1) ?? 0) - (marks.at(-2) ?? 0) };
}
