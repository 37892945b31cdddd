import type { Strength } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { type Factors, type Section, setStrengths, uploadLoraBranch } from "../ops/shared/lora-branch.ts";
import type { Folder } from "../weights/folder.ts";
import type { EntryReader } from "../weights/reader.ts";
import type { Layer, Layers } from "./layers.ts";
import { type HostRows, ROW_PARTS, readTokenRows, TokenRowStack } from "./token-rows.ts";
import { DELTA_SUFFIX, readDeltas, sumOfDeltas, type WeightDeltas } from "./weight-deltas.ts";
import type { Weights } from "./weights.ts";

export interface Adapter {
  /** By layer, as are the rows. */
  readonly factors: ReadonlyMap<string, Factors>;
  readonly rows: ReadonlyMap<string, HostRows>;
  readonly deltas: WeightDeltas;
}

export const ADAPTER_PARTS = ["lora_A.q", "lora_A.s", "lora_B.q", "lora_B.s", "gain", "bias"];
const ENTRY_NAME = new RegExp(`^(.+)\\.(${ADAPTER_PARTS.join("|").replaceAll(".", "\\.")})$`);

const misfitOf = (folder: Folder) => (why: string) =>
  new Error(`${folder.label} does not fit this base model: ${why}.`);

/** The entries of its token rows and of the deltas of float tensors. */
function directEntries({ manifest }: Folder): Set<string> {
  const rows = Object.keys(manifest.token_rows ?? {}).flatMap((layer) => ROW_PARTS.map((part) => `${layer}.${part}`));
  return new Set([...rows, ...manifest.entries.map(({ name }) => name).filter((name) => name.endsWith(DELTA_SUFFIX))]);
}

export const hasOnlyFactors = (folder: Folder): boolean => directEntries(folder).size === 0;

export async function readWholeAdapter(entries: EntryReader, base: Weights): Promise<Adapter> {
  const misfit = misfitOf(entries.folder);
  return {
    factors: await readAdapter(entries, base.layers),
    rows: await readTokenRows(entries, base.layers, misfit),
    deltas: await readDeltas(entries, (name) => base.floatEntries(name), misfit),
  };
}

/** Reads an adapter's factors, once their names and shapes are known to fit the base. */
export async function readAdapter(entries: EntryReader, base: Layers): Promise<Adapter["factors"]> {
  const { folder } = entries;
  const [misfit, direct] = [misfitOf(folder), directEntries(folder)];
  const ranks = new Map<string, number>();
  for (const entry of folder.manifest.entries.filter(({ name }) => !direct.has(name))) {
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

/** Keeps the GPU in step with the active adapters. Stacked layers have their LoRA branch in the first. */
export class AdapterStack {
  private readonly uploaded = new Map<Layer, Uploaded>();
  private readonly layers: Layers;
  private readonly tokenRows: TokenRowStack;

  constructor(
    private readonly gpu: Gpu,
    private readonly weights: Weights,
  ) {
    this.layers = weights.layers;
    this.tokenRows = new TokenRowStack(gpu, weights.layers);
  }

  set(active: readonly { readonly adapter: Adapter; readonly strength: Strength }[]): void {
    const weighted = active.map(({ adapter, strength }) => ({ ...adapter, strength }));
    this.weights.setDeltas(sumOfDeltas(weighted));
    this.tokenRows.set(weighted);
    for (const [first, layer] of this.layers) {
      if (first !== layer.stack[0]) continue;
      const members = layer.stack.map((name) => {
        const here = active.filter(({ adapter }) => adapter.factors.has(name));
        const adapters = here.map(({ adapter }) => adapter.factors.get(name) as Factors);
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
