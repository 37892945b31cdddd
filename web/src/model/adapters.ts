import type { Strength } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { type Factors, type Section, setStrengths, uploadLoraBranch } from "../ops/shared/lora-branch.ts";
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
  readonly sections: readonly Section[];
  readonly buffers: readonly GPUBuffer[];
  /** As JSON. */
  strengths?: string;
}

const sameAdapters = ({ adapters }: Section, other: Section | undefined): boolean =>
  adapters.length === (other?.adapters.length ?? 0) && adapters.every((factors, i) => factors === other?.adapters[i]);

/** Keeps each layer's LoRA branch in step with the active adapters. Stacked layers have theirs in the first. */
export class AdapterStack {
  private readonly uploaded = new Map<Layer, Uploaded>();

  constructor(
    private readonly gpu: Gpu,
    private readonly layers: Layers,
  ) {}

  set(active: readonly { readonly adapter: Adapter; readonly strength: Strength }[]): void {
    for (const [first, layer] of this.layers) {
      if (first !== layer.stack[0]) continue;
      const members = layer.stack.map((name) => {
        const here = active.filter(({ adapter }) => adapter.has(name));
        const adapters = here.map(({ adapter }) => adapter.get(name) as Factors);
        return { rows: this.layers.get(name)?.rows ?? 0, adapters, strengths: here.map(({ strength }) => strength) };
      });
      const strengths = members.map((member) => member.strengths);
      const uploaded = this.upload(layer, members);
      if (!layer.lora || uploaded.strengths === JSON.stringify(strengths)) continue;
      setStrengths(this.gpu, layer.lora, members, strengths);
      uploaded.strengths = JSON.stringify(strengths);
      layer.changes++;
    }
  }

  private upload(layer: Layer, sections: readonly Section[]): Uploaded {
    const before = this.uploaded.get(layer) ?? { sections: [], buffers: [] };
    if (sections.every((section, i) => sameAdapters(section, before.sections[i]))) return before;
    const { gpu } = this;
    const [lora, buffers] = gpu.owning(() =>
      sections.some(({ adapters }) => adapters.length) ? uploadLoraBranch(gpu, sections, layer.cols) : undefined,
    );
    gpu.destroyBuffers(before.buffers);
    const after = { sections, buffers };
    this.uploaded.set(layer, after);
    layer.lora = lora;
    layer.changes++;
    return after;
  }
}
