import type { Strength } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { type Factors, setStrengths, uploadLoraBranch } from "../ops/shared/lora-branch.ts";
import type { EntryReader } from "../weights/reader.ts";
import type { Layer, Layers } from "./layers.ts";

/** An adapter's factors, by layer. */
export type Adapter = ReadonlyMap<string, Factors>;

export const ADAPTER_PARTS = ["lora_A.q", "lora_A.s", "lora_B.q", "lora_B.s", "gain", "bias"];
const ENTRY_NAME = new RegExp(`^(.+)\\.(${ADAPTER_PARTS.join("|").replaceAll(".", "\\.")})$`);

/** Reads an adapter, once its names and shapes are known to fit the base. */
export async function readAdapter(entries: EntryReader, base: Layers): Promise<Adapter> {
  const { folder } = entries;
  const misfit = (why: string) => new Error(`${folder.label} does not fit this base model: ${why}.`);
  const ranks = new Map<string, number>();
  for (const entry of folder.manifest.entries) {
    const [, name = "", part = ""] = ENTRY_NAME.exec(entry.name) ?? [];
    const layer = base.get(name);
    if (!layer || (layer.isEmbedding && !part.startsWith("lora")))
      throw misfit(`there is no linear layer for ${entry.name}`);
    const rank = folder.entry(`${name}.lora_A.q`).shape[0] ?? 0;
    const wanted = { "lora_A.q": [rank, layer.cols], "lora_A.s": [rank], "lora_B.q": [layer.rows, rank] }[part] ?? [
      layer.rows,
    ];
    if (`${entry.shape}` !== `${wanted}`) throw misfit(`${entry.name} is [${entry.shape}], not [${wanted}]`);
    ranks.set(name, rank);
  }
  const adapter = new Map<string, Factors>();
  for (const [name, rank] of ranks) {
    adapter.set(name, {
      rank,
      down: await entries.int8(`${name}.lora_A.q`),
      downScales: await entries.floats(`${name}.lora_A.s`),
      up: await entries.int8(`${name}.lora_B.q`),
      upScales: await entries.floats(`${name}.lora_B.s`),
      gain: folder.has(`${name}.gain`) ? await entries.floats(`${name}.gain`) : undefined,
      bias: folder.has(`${name}.bias`) ? await entries.floats(`${name}.bias`) : undefined,
      blockEnds: folder.manifest.blocks?.[name]?.map(({ end }) => end),
    });
  }
  return adapter;
}

interface Uploaded {
  readonly stack: readonly Factors[];
  readonly buffers: readonly GPUBuffer[];
  /** As JSON. */
  strengths?: string;
}

/** Keeps each layer's LoRA branch in step with the active adapters. */
export class AdapterStack {
  private readonly uploaded = new Map<Layer, Uploaded>();

  constructor(
    private readonly gpu: Gpu,
    private readonly layers: Layers,
  ) {}

  set(active: readonly { readonly adapter: Adapter; readonly strength: Strength }[]): void {
    for (const [name, layer] of this.layers) {
      const here = active.filter(({ adapter }) => adapter.has(name));
      const stack = here.map(({ adapter }) => adapter.get(name) as Factors);
      const strengths = here.map(({ strength }) => strength);
      const uploaded = this.upload(layer, stack);
      if (!layer.lora || uploaded.strengths === JSON.stringify(strengths)) continue;
      setStrengths(this.gpu, layer.lora, stack, strengths);
      uploaded.strengths = JSON.stringify(strengths);
      layer.changes++;
    }
  }

  private upload(layer: Layer, stack: readonly Factors[]): Uploaded {
    const before = this.uploaded.get(layer) ?? { stack: [], buffers: [] };
    if (stack.length === before.stack.length && stack.every((factors, i) => factors === before.stack[i])) return before;
    const { gpu } = this;
    const [lora, buffers] = gpu.owning(() =>
      stack.length ? uploadLoraBranch(gpu, stack, layer.rows, layer.cols) : undefined,
    );
    gpu.destroyBuffers(before.buffers);
    const after = { stack, buffers };
    this.uploaded.set(layer, after);
    layer.lora = lora;
    layer.changes++;
    return after;
  }
}
