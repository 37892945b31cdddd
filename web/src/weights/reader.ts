import { fromBfloat16, fromFloat16 } from "../support/half-floats.ts";
import { cachedBytes, freeBytes, hasCacheApi } from "./cache.ts";
import type { FetchOptions } from "./download.ts";
import type { Folder } from "./folder.ts";
import type { Entry } from "./manifest.ts";
import { bytesOf, partsOfShards, shardsOf } from "./on-demand.ts";

const MAX_AT_ONCE = 4;
/** An embedding's shards are so small that the wait for each answer is what counts. */
const MAX_PIECES_AT_ONCE = 32;
const MAX_HELD_BYTES = 300 * 2 ** 20;

export class NoRoomInStorage extends Error {
  constructor(bytes: number) {
    super(
      `This model is over the GPU memory budget, and the browser's storage has no room for its ${Math.ceil(bytes / 1e6)} MB. ` +
        "Clear the models that it keeps, free some disk space, leave any private window, or raise the budget.",
    );
  }
}

interface Span {
  readonly shard: number;
  readonly start: number;
  readonly end: number;
}

/** One pass over a folder's entries. Shards are fetched ahead of need, and each is dropped once all of it has been read. */
export class EntryReader {
  private readonly shards = new Map<number, Promise<Uint8Array>>();
  private readonly unread: Set<string>[];
  private readonly parts: readonly (string | undefined)[];

  constructor(
    readonly folder: Folder,
    private readonly transfer: FetchOptions,
  ) {
    this.parts = partsOfShards(folder.manifest);
    this.unread = folder.manifest.files.map(() => new Set());
    for (const entry of folder.manifest.entries) {
      for (const { shard } of this.spans(entry)) this.unread[shard]?.add(entry.name);
    }
  }

  async int8(name: string): Promise<Int8Array> {
    const bytes = await this.bytes(this.folder.entry(name));
    return new Int8Array(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  async uint32(name: string): Promise<Uint32Array> {
    const { buffer, byteOffset, length } = await this.bytes(this.folder.entry(name));
    return new Uint32Array(buffer, byteOffset, length / 4);
  }

  async floats(name: string): Promise<Float32Array> {
    const entry = this.folder.entry(name);
    const { buffer, byteOffset, length } = await this.bytes(entry);
    if (entry.kind === "f32") return new Float32Array(buffer, byteOffset, length / 4);
    const halves = new Uint16Array(buffer, byteOffset, length / 2);
    if (entry.kind === "f16") return fromFloat16(halves);
    if (entry.kind === "bf16") return fromBfloat16(halves);
    throw new Error(`${name} of ${this.folder.label} is ${entry.kind}, and not floats that this runtime reads.`);
  }

  /** Some rows of each entry, one after another. Only the shards that hold them are fetched, and none is kept. */
  async rows(entries: readonly Entry[], ids: readonly number[]): Promise<Uint8Array[]> {
    const wanted = new Map<number, (Span & { into: Uint8Array })[]>();
    const joined = entries.map((entry) => {
      const rowBytes = entry.bytes / (entry.shape[0] as number);
      const rows = new Uint8Array(ids.length * rowBytes);
      let at = 0;
      for (const span of ids.flatMap((id) => this.spans(entry, id * rowBytes, rowBytes))) {
        wanted.set(span.shard, [...(wanted.get(span.shard) ?? []), { ...span, into: rows.subarray(at) }]);
        at += span.end - span.start;
      }
      return rows;
    });
    const waiting = [...wanted];
    this.transfer.onExpected?.(bytesOf(waiting.map(([shard]) => this.folder.shard(shard))));
    const fetchInTurn = async () => {
      for (let next = waiting.shift(); next; next = waiting.shift()) {
        const bytes = await this.folder.read(this.folder.shard(next[0]), this.transfer);
        for (const { start, end, into } of next[1]) into.set(bytes.subarray(start, end));
      }
    };
    // After a failure, nothing more is asked for.
    await Promise.all(Array.from({ length: MAX_PIECES_AT_ONCE }, fetchInTurn)).finally(() => waiting.splice(0));
    return joined;
  }

  /** Downloads the first shards, as many as it may hold, until `busy` settles. They are then there to be read. */
  async fetchWhile(busy: Promise<unknown>): Promise<void> {
    let [held, settled] = [0, false];
    const waiting = this.firstShards;
    const fetchInTurn = async () => {
      for (let next = waiting.shift(); !settled && next !== undefined; next = waiting.shift()) {
        held += this.folder.shard(next).bytes;
        if (held > MAX_HELD_BYTES) return;
        await this.fetch(next);
      }
    };
    // A failure here is reported when that shard is needed.
    for (let i = 0; i < MAX_AT_ONCE; i++) fetchInTurn().catch(() => {});
    await Promise.allSettled([busy]);
    settled = true;
  }

  /** Downloads all that loading needs to the browser's storage only. Node has none, and asks its server again. */
  async store(): Promise<void> {
    if (!hasCacheApi()) return;
    const files = shardsOf(this.folder.manifest);
    const total = bytesOf(files);
    const noRoom = new NoRoomInStorage(total);
    if (total - (await cachedBytes(files.map(({ sha256 }) => sha256))) > (await freeBytes())) throw noRoom;
    for (const index of this.firstShards) {
      const pending = this.fetch(index);
      this.fetchAhead(index);
      await pending;
      this.shards.delete(index);
      // The estimate can be too hopeful.
      if (!(await cachedBytes([this.folder.shard(index).sha256]))) throw noRoom;
    }
  }

  /** An entry's bytes, or a range of them. Ranges must be read in order. */
  async bytes(entry: Entry, first = 0, count = entry.bytes): Promise<Uint8Array> {
    const spans = this.spans(entry, first, count);
    const joined = spans.length === 1 ? undefined : new Uint8Array(count);
    let filled = 0;
    for (const { shard, start, end } of spans) {
      const pending = this.fetch(shard);
      this.fetchAhead(shard);
      const piece = (await pending).subarray(start, end);
      if (end === this.folder.shard(shard).bytes || first + count === entry.bytes)
        this.unread[shard]?.delete(entry.name);
      if (!this.unread[shard]?.size) this.shards.delete(shard);
      if (!joined) return piece;
      joined.set(piece, filled);
      filled += piece.length;
    }
    return joined as Uint8Array;
  }

  /** Those that are not fetched on demand. */
  private get firstShards(): number[] {
    return [...this.parts.keys()].filter((index) => !this.parts[index]);
  }

  private fetchAhead(current: number): void {
    for (let next = current + 1; next < current + MAX_AT_ONCE; next++) {
      if (this.parts[next] !== this.parts[current]) return;
      if (!this.unread[next]?.size || this.shards.has(next)) continue;
      const held = [...this.shards.keys(), next].reduce((sum, index) => sum + this.folder.shard(index).bytes, 0);
      if (held > MAX_HELD_BYTES) return;
      // A failure here is reported when that shard is needed.
      this.fetch(next).catch(() => {});
    }
  }

  private fetch(index: number): Promise<Uint8Array> {
    const file = this.folder.shard(index);
    const pending = this.shards.get(index) ?? this.folder.read(file, this.transfer);
    this.shards.set(index, pending);
    return pending;
  }

  private spans(entry: Entry, first = 0, count = entry.bytes): Span[] {
    const spans: Span[] = [];
    for (let shard = entry.shard, start = entry.off + first, left = count; left > 0; shard++) {
      const { bytes } = this.folder.shard(shard);
      const end = Math.min(bytes, start + left);
      if (start < end) spans.push({ shard, start, end });
      left -= Math.max(0, end - start);
      start = Math.max(0, start - bytes);
    }
    return spans;
  }
}
