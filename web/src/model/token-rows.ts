// Reads the rows that an adapter changes in, or adds to, an embedding or a head, and keeps them on the GPU.
import type { Strength } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { UploadedRows } from "../ops/embed/token-rows.ts";
import { INT8 } from "../schemes/int8.ts";
import { type HostMatrix, uploadMatrix, writeScales } from "../schemes/matrix.ts";
import type { EntryReader } from "../weights/reader.ts";
import type { Layers } from "./layers.ts";

/** One adapter's rows of one layer. Tied layers that change alike share one object. */
export interface HostRows {
  readonly baseRows: number;
  /** How many rows the layer has with the adapter. */
  readonly size: number;
  /** The token of each row of `matrices`: first the base's that change, then the added ones. */
  readonly ids: Uint32Array;
  readonly matrices: readonly HostMatrix[];
  readonly scales: Float32Array;
}

export const ROW_PARTS = ["rows.ids", "rows.q", "rows.s", "added.q", "added.s"];

export const firstBlock = (strength: Strength): number => [strength].flat()[0] as number;

/** By layer. `misfit` makes the error for rows that do not fit the base. */
export async function readTokenRows(entries: EntryReader, base: Layers, misfit: (why: string) => Error) {
  const { folder } = entries;
  const records = folder.manifest.token_rows ?? {};
  const found = new Map<string, HostRows>();
  for (const [name, { same_as: owner = name }] of Object.entries(records)) {
    const { base_shape: shape = [], size = 0 } = records[owner] ?? {};
    const layer = base.get(name);
    if (layer?.stack.length !== 1 || `${shape}` !== `${[layer.rows, layer.cols]}`) {
      throw misfit(`there is no [${shape}] embedding or head named ${name}`);
    }
    const rows = found.get(owner) ?? (await readRows(owner, layer.rows, layer.cols, size));
    found.set(owner, rows).set(name, rows);
  }
  return found;

  async function readRows(layer: string, baseRows: number, cols: number, size: number): Promise<HostRows> {
    const changed = folder.has(`${layer}.rows.ids`) ? await entries.uint32(`${layer}.rows.ids`) : new Uint32Array();
    if (!changed.every((id, i) => id < (changed[i + 1] ?? Math.min(baseRows, size)))) {
      throw misfit(`${layer}.rows.ids are not rows of ${layer} in ascending order`);
    }
    const added = Math.max(0, size - baseRows);
    const matrices: HostMatrix[] = [];
    for (const [part, rows] of Object.entries({ rows: changed.length, added })) {
      if (!rows) continue;
      const [values, scales] = [await entries.int8(`${layer}.${part}.q`), await entries.floats(`${layer}.${part}.s`)];
      if (values.length !== rows * cols || scales.length !== rows)
        throw misfit(`${layer}.${part} is not [${rows},${cols}]`);
      matrices.push({ scheme: INT8, planes: [values], rows, cols, scales });
    }
    const ids = Uint32Array.from(
      { length: changed.length + added },
      (_, i) => changed[i] ?? baseRows + i - changed.length,
    );
    return {
      baseRows,
      size,
      ids,
      matrices,
      scales: Float32Array.from(matrices.flatMap(({ scales = [] }) => [...scales])),
    };
  }
}

interface ActiveRows {
  readonly rows: HostRows;
  readonly strength: Strength;
}

/**
 * Strength multiplies a change. An added row has no value in the base to fade to, so it is whole at any strength, and
 * where several adapters add it, it is their mean, weighted by the size of their strengths.
 */
function scalesAmong(active: readonly ActiveRows[], { rows, strength }: ActiveRows): Float32Array {
  const share = (strength: Strength) => Math.max(...[strength].flat().map(Math.abs));
  const [ofChanges, own] = [firstBlock(strength), share(strength)];
  return rows.scales.map((scale, i) => {
    const id = rows.ids[i] as number;
    if (id < rows.baseRows) return scale * ofChanges;
    return (scale * own) / active.reduce((sum, each) => sum + (id < each.rows.size ? share(each.strength) : 0), 0);
  });
}

/** Keeps each layer's token rows in step with the active adapters. */
export class TokenRowStack {
  private readonly uploaded = new Map<HostRows, [UploadedRows, GPUBuffer[]]>();

  constructor(
    private readonly gpu: Gpu,
    private readonly layers: Layers,
  ) {}

  set(active: readonly { readonly rows: ReadonlyMap<string, HostRows>; readonly strength: Strength }[]): void {
    const wanted = new Set(active.flatMap(({ rows }) => [...rows.values()]));
    for (const [rows, [, buffers]] of this.uploaded) {
      if (!wanted.has(rows) && this.uploaded.delete(rows)) this.gpu.destroyBuffers(buffers);
    }
    for (const [name, layer] of this.layers) {
      const here = active.flatMap(({ rows, strength }) =>
        rows.has(name) ? [{ rows: rows.get(name) as HostRows, strength }] : [],
      );
      if (!here.length && !layer.tokenRows) continue;
      const adapters = here.filter(({ rows }) => rows.ids.length).map((each) => this.weighted(here, each));
      const resized = here.map(({ rows }) => rows.size).filter((size) => size !== layer.rows);
      const vocabulary = resized.length ? Math.max(...resized) : layer.rows;
      layer.tokenRows = here.length ? { vocabulary, adapters } : undefined;
      layer.changes++;
    }
  }

  private weighted(active: readonly ActiveRows[], own: ActiveRows): UploadedRows {
    const { gpu } = this;
    const { ids, matrices } = own.rows;
    const there =
      this.uploaded.get(own.rows) ??
      gpu.owning(() => {
        const rowIds = gpu.persistent(1, ids.length, "u32");
        gpu.write(rowIds.buffer, 0, ids);
        return { matrix: uploadMatrix(gpu, ...matrices), rowIds };
      });
    this.uploaded.set(own.rows, there);
    writeScales(gpu, there[0].matrix, scalesAmong(active, own));
    return there[0];
  }
}
