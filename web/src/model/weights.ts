import type { DownloadOptions } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { countBytes, type FetchOptions } from "../weights/download.ts";
import type { Folder } from "../weights/folder.ts";
import type { Entry } from "../weights/manifest.ts";
import { bytesOf, EMBEDDING, partOf, shardsOf } from "../weights/on-demand.ts";
import { EntryReader, NoRoomInStorage } from "../weights/reader.ts";
import { BlockReader, type ReadFloats } from "./block-reader.ts";
import { dotted, type Layers, type Layout, layersOf } from "./layers.ts";
import { explainOffline } from "./offline-errors.ts";
import type { WeightDeltas } from "./weight-deltas.ts";

/** The weights of one stretch of a forward pass. They are asked for when needed, and used only until the next. */
export interface Block<T> {
  readonly name: string;
  /** Those that are `held` stay on the GPU until `Weights.release`. */
  weights(signal: AbortSignal | undefined, held?: boolean): Promise<T>;
  /** For an embedding in pieces: the weights with only these tokens' rows. */
  rowsOf?(tokens: readonly number[], options: DownloadOptions): Promise<T>;
}

interface BlockSlot {
  readonly component: string;
  readonly path: string;
  /** That of the base's parts on demand to which it belongs. */
  readonly part: string | undefined;
  readonly read: (w: BlockReader) => Promise<unknown>;
  resident?:
    | { readonly weights: unknown; readonly buffers: readonly GPUBuffer[]; readonly floats: readonly ReadFloats[] }
    | undefined;
}

/** A base model's weights. Blocks stay on the GPU until the budget needs their room, and are then read again. */
export class Weights {
  readonly layers: Layers;
  private readonly slots: BlockSlot[] = [];
  private deltas: WeightDeltas = new Map();
  private inUse: BlockSlot | undefined;
  private readonly held = new Set<BlockSlot>();
  private readonly fetchedParts = new Set<string>();
  /** Serves a run of blocks that follow each other, and so share shards. */
  private sweep: { readonly entries: EntryReader; next: number } | undefined;
  /** What has been downloaded of evicted blocks, for lack of room in the browser's storage. */
  private bytesFetchedAgain = 0;

  constructor(
    private readonly gpu: Gpu,
    private readonly folder: Folder,
    private readonly layout: Layout,
  ) {
    this.layers = layersOf(folder.manifest, layout);
    // After buffers that a later job may never need, and before activations that the next block would only make again.
    gpu.memory.reclaimers.unshift(() => gpu.releaseKept() || this.evictOne());
  }

  /** `component` is "" or such as "transformer". `read` names tensors relative to `path`, and "" is the module at `path`. */
  block<T>(component: string, path: string, read: (w: BlockReader) => Promise<T>): Block<T> {
    const name = dotted(component, path);
    const slot: BlockSlot = { component, path, part: partOf(this.folder.manifest, name), read };
    const index = this.slots.push(slot) - 1;
    const weights = async (signal: AbortSignal | undefined, held = false) => {
      this.inUse = slot;
      if (held) this.held.add(slot);
      if (!slot.resident) {
        const transfer = { signal, onUnkept: (bytes: number) => this.limitRefetching(bytes) };
        if (this.sweep?.next !== index) this.sweep = { entries: new EntryReader(this.folder, transfer), next: index };
        this.sweep.next++;
        await this.load(slot, this.sweep.entries);
      }
      return slot.resident?.weights as T;
    };
    if (slot.part !== EMBEDDING) return { name, weights };
    const rowsOf = async (tokens: readonly number[], options: DownloadOptions) => {
      this.inUse = slot;
      if (slot.resident) this.evict(slot);
      await this.onDemand(EMBEDDING, countBytes([], options), (entries) => this.load(slot, entries, tokens));
      return slot.resident?.weights as T;
    };
    return { name, weights, rowsOf };
  }

  /** Downloads a part that loading left for later. After that, its blocks are like any others. */
  async fetchPart(part: string, options: DownloadOptions): Promise<void> {
    const slots = this.slots.filter((slot) => slot.part === part);
    if (!slots.length || this.fetchedParts.has(part)) return;
    const transfer = countBytes([], options);
    transfer.onExpected?.(bytesOf(shardsOf(this.folder.manifest, part)));
    await this.onDemand(part, transfer, async (entries) => {
      for (const slot of slots) if (!slot.resident) await this.load(slot, entries);
    });
    this.fetchedParts.add(part);
  }

  /** Of those that loading fetches. */
  get allResident(): boolean {
    return this.slots.every((slot) => slot.resident || slot.part);
  }

  shape(name: string): readonly number[] {
    return this.folder.entry(name).shape;
  }

  /** The float tensors that an adapter may mean by this name, which lacks the component. */
  floatEntries(name: string): Entry[] {
    const names = this.layout.components.map((component) => dotted(component, name));
    const entries = names.filter((each) => this.folder.has(each)).map((each) => this.folder.entry(each));
    return entries.filter(({ kind }) => kind.startsWith("f"));
  }

  /** Sets what is added to the float tensors, both of the blocks that are on the GPU and of those that are read later. */
  setDeltas(deltas: WeightDeltas): void {
    const changed = new Set([...this.deltas.keys(), ...deltas.keys()]);
    this.deltas = deltas;
    for (const slot of this.slots) {
      const own = slot.resident?.floats.filter(({ name }) => changed.has(name)) ?? [];
      if (own.some(({ rewrite }) => !rewrite)) this.evict(slot);
      else for (const { name, rewrite } of own) rewrite?.(deltas.get(name));
    }
    // What is kept of a component's results follows its layers' counts.
    const components = this.layout.components.filter((each) => [...changed].some((name) => name.startsWith(each)));
    for (const layer of this.layers.values()) if (components.includes(layer.component)) layer.changes++;
  }

  /** Downloads all but the parts on demand: to the GPU if they fit, and else only to the browser's storage. */
  async prepare(entries: EntryReader): Promise<void> {
    if (bytesOf(shardsOf(this.folder.manifest)) > this.gpu.memory.budget) return entries.store();
    for (const slot of this.slots) if (!slot.part) await this.load(slot, entries);
  }

  /** Lets any block be evicted again. */
  release(): void {
    this.held.clear();
    this.inUse = undefined;
    this.sweep = undefined;
  }

  /** A base that only just fits is evicted for activations, and would be downloaded again for every token or step. */
  private limitRefetching(bytes: number): void {
    const whole = bytesOf(shardsOf(this.folder.manifest));
    this.bytesFetchedAgain += bytes;
    if (this.bytesFetchedAgain > whole) throw new NoRoomInStorage(whole);
  }

  private async onDemand(part: string, transfer: FetchOptions, read: (entries: EntryReader) => Promise<void>) {
    // Someone is waiting for a result, so a browser that knows that it is offline says so at once.
    const hasty = globalThis.navigator?.onLine === false;
    await read(new EntryReader(this.folder, { ...transfer, hasty })).catch((error) => {
      throw explainOffline(error, part);
    });
  }

  private async load(slot: BlockSlot, entries: EntryReader, tokens?: readonly number[]): Promise<void> {
    // A driver keeps a copy of each upload, and each evicted buffer, until its work is done.
    await this.gpu.finish();
    const loading = { gpu: this.gpu, entries, layers: this.layers, buffers: [], deltas: this.deltas, floats: [] };
    try {
      const weights = await slot.read(new BlockReader({ ...loading, tokens }, slot.component, slot.path));
      slot.resident = { weights, buffers: loading.buffers, floats: loading.floats };
    } catch (error) {
      this.gpu.destroyBuffers(loading.buffers);
      throw error;
    }
  }

  /** The last goes first. Passes repeat, so dropping the one that was used longest ago would drop the next one needed. */
  private evictOne(): boolean {
    const idle = this.slots.filter((slot) => slot.resident && slot !== this.inUse && !this.held.has(slot));
    for (const component of this.layout.components) {
      const slot = idle.findLast((each) => each.component === component);
      if (!slot) continue;
      this.evict(slot);
      return true;
    }
    return false;
  }

  private evict(slot: BlockSlot): void {
    this.gpu.destroyBuffers(slot.resident?.buffers ?? []);
    slot.resident = undefined;
  }
}
