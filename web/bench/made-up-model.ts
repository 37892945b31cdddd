// Puts a model of any size on a device without its files, with a rank-64 adapter on the layers of its blocks.
import type { Gpu } from "../src/gpu/gpu.ts";
import { AdapterStack } from "../src/model/adapters.ts";
import type { Tokenizer } from "../src/model/tokenizer.ts";
import { architectureOf } from "../src/runtime/architecture.ts";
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
  readonly settings: object;
}

const RANK = 64;
const ADAPTED = { "text-to-image": /transformer_blocks/, chat: /layers/ };

function folderOf({ entries, family, model }: Described, bytesOf: (entry: Entry) => Uint8Array): Folder {
  const named = new Map(entries.map((entry) => [entry.name, entry]));
  return {
    manifest: { entries, files: entries, family, model },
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
  const tokenizer = { render: () => "", encode: () => new Array(promptTokens).fill(0), decode: () => "", padId: 0 };
  const settings = { stop_tokens: [], ...described.settings };
  const { weights, method } = architectureOf({ ...described, settings }, base).assemble(
    gpu,
    tokenizer as unknown as Tokenizer,
  );
  await weights.prepare(new EntryReader(base, {}));
  const steps = (bytes: number) => new Int8Array(bytesOf({ kind: "i8", bytes } as Entry).buffer);
  const scales = (count: number) => new Float32Array(count).fill(1e-4);
  const factors = [...weights.layers]
    .filter(([name]) => ADAPTED[described.pipeline].test(name))
    .map(([name, { rows, cols }]) => {
      const [down, up] = [steps(RANK * cols), steps(rows * RANK)];
      return [name, { rank: RANK, down, up, downScales: scales(RANK), upScales: scales(rows) }] as const;
    });
  const stack = new AdapterStack(gpu, weights.layers);
  const adapter = new Map(factors);
  return { method, useAdapter: (on: boolean) => stack.set(on ? [{ adapter, strength: 1 }] : []) };
}
