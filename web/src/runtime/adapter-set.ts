import type { AdapterInfo, DownloadOptions, Strength } from "../api.ts";
import { type Adapter, AdapterStack, readWholeAdapter } from "../model/adapters.ts";
import type { JobOptions } from "../model/context.ts";
import type { Weights } from "../model/weights.ts";
import { finiteNumber } from "../support/arguments.ts";
import { countBytes, type FetchOptions } from "../weights/download.ts";
import type { Folder } from "../weights/folder.ts";
import { EntryReader } from "../weights/reader.ts";
import type { JobQueue } from "./queue.ts";

/** An adapter that can be turned on. */
export interface Listing {
  readonly name: string;
  readonly blocks: number;
  readonly steps: number | null;
  /** How much there is to download. */
  readonly bytes: number;
  readonly own?: true;
  open(signal?: AbortSignal): Promise<Folder>;
}

/** A model's adapters: which there are, which have been read, and which are on. */
export class AdapterSet {
  changes = 0;
  version = 0;
  private applied: readonly unknown[] = [];
  private readonly listings = new Map<string, Listing>();
  private readonly read = new Map<string, Adapter>();
  private readonly stack: AdapterStack;
  /** Of the adapters that are on. */
  private strengths = new Map<string, Strength>();

  constructor(
    private readonly queue: JobQueue,
    private readonly weights: Weights,
  ) {
    this.stack = new AdapterStack(queue.gpu, weights);
  }

  get info(): AdapterInfo[] {
    return [...this.listings.values()].map(({ name, blocks, own }) => ({
      name,
      strength: this.strengths.get(name) ?? 0,
      blocks,
      ...(own && { own }),
    }));
  }

  /** The steps of the first active adapter that was made for a number of them. */
  get steps(): number | undefined {
    return this.among(this.strengths).find(({ steps }) => steps)?.steps ?? undefined;
  }

  isOn(name: string): boolean {
    return this.strengths.has(name);
  }

  list(listing: Listing): void {
    this.listings.set(listing.name, listing);
  }

  named(name: string): Listing {
    const listing = this.listings.get(name);
    if (listing) return listing;
    const known = [...this.listings.keys()].join(", ") || "none";
    throw new Error(`This site has no adapter named ${JSON.stringify(name)}. It has: ${known}.`);
  }

  /** Takes the place of the set of a model that had to be put on the GPU again. */
  takeOver({ listings, read, strengths }: AdapterSet): Promise<void> {
    for (const listing of listings.values()) this.list(listing);
    for (const [name, adapter] of read) this.read.set(name, adapter);
    return this.apply(strengths);
  }

  async set(
    wanted: Readonly<Record<string, Strength>>,
    options: DownloadOptions,
    transfer?: FetchOptions,
  ): Promise<void> {
    const entries = Object.entries(wanted);
    if (entries.length && (typeof wanted === "string" || Array.isArray(wanted))) {
      throw new TypeError("setAdapters takes each adapter's strength by its name, as in { sepia: 0.7 }.");
    }
    await this.change(options, async () => {
      const checked = entries.map(([name, strength]) => [name, this.checked(name, strength)] as const);
      const strengths = new Map(checked.filter(([, strength]) => [strength].flat().some(Boolean)));
      const missing = this.among(strengths).filter(({ name }) => !this.read.has(name));
      const sizes = missing.map(({ bytes }) => bytes);
      const counted = transfer ?? countBytes(sizes, options);
      for (const listing of missing) this.read.set(listing.name, await this.readWhole(listing, counted));
      await this.apply(strengths);
    });
  }

  /** Lists it in place of any of its name, and turns it on. One that does not fit changes nothing. */
  add(listing: Listing, signal: AbortSignal | undefined): Promise<void> {
    return this.change({ signal }, async () => {
      const adapter = await this.readWhole(listing, { signal });
      signal?.throwIfAborted();
      const strengths = new Map(this.strengths).set(listing.name, 1);
      const listings = new Map(this.listings).set(listing.name, listing);
      this.upload(strengths, listings, new Map(this.read).set(listing.name, adapter));
      this.read.set(listing.name, adapter);
      this.list(listing);
      await this.apply(strengths);
    });
  }

  remove(name: string): Promise<void> {
    return this.change({}, async () => {
      for (const map of [this.listings, this.read, this.strengths]) map.delete(name);
      await this.apply(this.strengths);
    });
  }

  private change(options: JobOptions, job: () => Promise<void>): Promise<void> {
    this.changes++;
    return this.queue.run(options, job);
  }

  private among(strengths: ReadonlyMap<string, Strength>, listings = this.listings): Listing[] {
    return [...listings.values()].filter(({ name }) => strengths.has(name));
  }

  private async readWhole(listing: Listing, transfer: FetchOptions): Promise<Adapter> {
    return readWholeAdapter(new EntryReader(await listing.open(transfer.signal), transfer), this.weights);
  }

  private async apply(strengths: Map<string, Strength>): Promise<void> {
    this.upload(strengths);
    this.strengths = strengths;
    const applied = this.among(strengths).flatMap(({ name }) => [this.read.get(name), `${strengths.get(name)}`]);
    if (applied.length !== this.applied.length || applied.some((each, i) => each !== this.applied[i])) this.version++;
    this.applied = applied;
    await this.queue.gpu.finish();
  }

  /** The budget can run out halfway, and then the present set goes back. */
  private upload(strengths: ReadonlyMap<string, Strength>, listings = this.listings, read = this.read): void {
    const names = this.among(strengths, listings).map(({ name }) => name);
    try {
      this.stack.set(names.map((name) => ({ adapter: read.get(name) as Adapter, strength: strengths.get(name) ?? 0 })));
    } catch (error) {
      this.stack.set([]);
      if (strengths !== this.strengths) this.upload(this.strengths);
      throw error;
    }
  }

  private checked(name: string, strength: Strength): Strength {
    const listing = this.named(name);
    if (!Array.isArray(strength)) return finiteNumber(`The strength of ${name}`, strength);
    if (strength.length !== listing.blocks) {
      throw new RangeError(
        `${name} takes one strength or a list of ${listing.blocks}, not a list of ${strength.length}.`,
      );
    }
    return Array.from(strength, (each) => finiteNumber(`Each strength of ${name}`, each));
  }
}
