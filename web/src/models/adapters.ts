import type { Strength } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { type Factors, setStrengths, sidePathBuffers, uploadSidePath } from "../kernels/side-path.ts";
import type { EntryReader } from "../weights/reader.ts";
import type { Layer } from "./weights.ts";

/** An adapter's factors, by layer. */
export type Adapter = ReadonlyMap<string, Factors>;

const ENTRY_NAME = /^(.+)\.(lora_[AB]\.[qs]|gain|bias)$/;

/** Reads an adapter, once its names and shapes are known to fit the base. */
export async function readAdapter(entries: EntryReader, base: ReadonlyMap<string, Layer>): Promise<Adapter> {
  const { folder } = entries;
  const misfit = (why: string) => new Error(`${folder.label} does not fit this base model: ${why}.`);
  const ranks = new Map<string, number>();
  for (const entry of folder.manifest.entries) {
    const [, name = "", part = ""] = ENTRY_NAME.exec(entry.name) ?? [];
    const { matrix, lookedUp } = base.get(name) ?? {};
    if (!matrix || (lookedUp && !part.startsWith("lora"))) throw misfit(`there is no linear layer for ${entry.name}`);
    const rank = folder.entry(`${name}.lora_A.q`).shape[0] ?? 0;
    const wanted = { "lora_A.q": [rank, matrix.cols], "lora_A.s": [rank], "lora_B.q": [matrix.rows, rank] }[part] ?? [
      matrix.rows,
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

/** Keeps each layer's side path in step with the active adapters. */
export class AdapterStack {
  private readonly uploaded = new Map<Layer, readonly Factors[]>();

  constructor(
    private readonly gpu: Gpu,
    private readonly layers: ReadonlyMap<string, Layer>,
  ) {}

  set(active: readonly { readonly adapter: Adapter; readonly strength: Strength }[]): void {
    for (const [name, layer] of this.layers) {
      const here = active.filter(({ adapter }) => adapter.has(name));
      const stack = here.map(({ adapter }) => adapter.get(name) as Factors);
      const before = this.uploaded.get(layer) ?? [];
      if (stack.length !== before.length || stack.some((factors, i) => factors !== before[i])) {
        if (layer.side) this.gpu.destroyBuffers(sidePathBuffers(layer.side));
        layer.side = stack.length ? uploadSidePath(this.gpu, stack, layer.matrix.rows, layer.matrix.cols) : undefined;
        this.uploaded.set(layer, stack);
      }
      const strengths = here.map(({ strength }) => strength);
      if (layer.side) setStrengths(this.gpu, layer.side, stack, strengths);
    }
  }
}
