// Puts a model of any size on a device without its files, with a rank-64 adapter on the layers of its blocks.
import type { Gpu } from "../src/gpu/gpu.ts";
import { AdapterStack } from "../src/model/adapters.ts";
import type { Tokenizer } from "../src/model/tokenizer.ts";
import { architectureOf } from "../src/runtime/architecture.ts";
import { TRAININGS } from "../src/tasks/training-registry.ts";
import { runSteps } from "../src/train/loop.ts";
import { settingsFor } from "../src/train/settings.ts";
import { startingFactors } from "../src/train/starting-factors.ts";
import { linearLayers } from "../src/train/targets.ts";
import { sampleInt8s } from "../src/tuning/sample-values.ts";
import type { Folder } from "../src/weights/folder.ts";
import type { Entry } from "../src/weights/manifest.ts";
import { EntryReader } from "../src/weights/reader.ts";

/** bench/configs.py makes it. */
export interface Described {
  /** Each in a shard of its own. */
  readonly entries: readonly Entry[];
  readonly pipeline: string;
  readonly family: string;
  readonly model: object;
  readonly on_demand: object;
  readonly settings: object;
}

const RANK = 64;
const POOL = new Uint8Array(sampleInt8s(4_194_301, 1).buffer);
const ADAPTED = { "text-to-image": /transformer_blocks|^layers/, chat: /layers/, "speech-to-text": /layers/ };

/** Values of sizes that keep every activation finite. */
export function madeUpBytes({ name, kind, bytes, shape }): Uint8Array {
  if (kind !== "f32") {
    const values = new Uint8Array(bytes);
    for (let at = 0; at < bytes; at += POOL.length) values.set(POOL.subarray(0, bytes - at), at);
    return values;
  }
  const values = new Float32Array(bytes / 4);
  if (name.endsWith(".s")) values.fill(1e-4);
  else if (shape.length > 1) for (let i = 0; i < values.length; i++) values[i] = (POOL[i % POOL.length] - 128) * 1e-4;
  else if (!/bias|mean/.test(name)) values.fill(1);
  return new Uint8Array(values.buffer);
}

function folderOf({ entries, family, model, on_demand }: Described, bytesOf: (entry: Entry) => Uint8Array): Folder {
  const named = new Map(entries.map((entry) => [entry.name, entry]));
  return {
    manifest: { entries, files: entries, family, model, on_demand },
    has: (name: string) => named.has(name),
    entry: (name: string) => named.get(name),
    shard: (index: number) => entries[index],
    read: async (entry: Entry) => bytesOf(entry),
  } as unknown as Folder;
}

export async function madeUpModel(
  gpu: Gpu,
  described: Described,
  promptTokens: number,
  bytesOf: (entry: Entry) => Uint8Array,
) {
  const base = folderOf(described, bytesOf);
  const tokenizer = {
    render: () => "",
    encode: () => new Array(promptTokens).fill(0),
    decode: () => "",
    growingDecoder: () => () => "",
    padId: 0,
    config: {},
    get current() {
      return this;
    },
  };
  const settings = { stop_tokens: [], ...described.settings };
  const engine = architectureOf({ ...described, settings }, base).assemble(gpu, tokenizer as unknown as Tokenizer);
  const { weights, method } = engine;
  await weights.prepare(new EntryReader(base, {}));
  const steps = (bytes: number) => new Int8Array(bytesOf({ kind: "i8", bytes } as Entry).buffer, 0, bytes);
  const scales = (count: number) => new Float32Array(count).fill(1e-4);
  const factors = [...weights.layers]
    .filter(([name]) => ADAPTED[described.pipeline].test(name))
    .map(([name, { rows, cols }]) => {
      const [down, up] = [steps(RANK * cols), steps(rows * RANK)];
      return [name, { rank: RANK, down, up, downScales: scales(RANK), upScales: scales(rows) }] as const;
    });
  const stack = new AdapterStack(gpu, weights);
  const adapter = { factors: new Map(factors), rows: new Map(), deltas: new Map() };

  /** Takes steps of one example each, with the usual rank. `side` is a picture's. */
  async function train({ steps, targets, side }, onStep) {
    const task = TRAININGS[described.pipeline];
    const image = { width: side, height: side, data: new Uint8ClampedArray(4 * side * side) };
    const examples = [{ text: "text", image, caption: "" }];
    const options = { examples, steps, targets, resolution: side, batchSize: 1 };
    const objective = await task.objective(engine, await task.read(options), options);
    const { component, ...choices } = task.layers(engine);
    const start = startingFactors({ ...choices, layers: linearLayers(weights.layers, component) }, options, gpu.memory);
    const checkpoints = { find() {}, save() {}, settled() {} };
    const run = { gpu, weights, objective, settings: settingsFor(options, task, 1), start, checkpoints, onStep };
    const { problem } = await engine.queue.run({}, (context) => runSteps(run, context));
    if (problem) throw new Error(problem);
  }
  return { method, train, useAdapter: (on: boolean) => stack.set(on ? [{ adapter, strength: 1 }] : []) };
}
