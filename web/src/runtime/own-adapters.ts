import type { AddedAdapter, AddOptions } from "../api.ts";
import { fingerprint, freeName, type OwnAdapter, packedAdapter, roundingNotes, zipped } from "../own/adapter.ts";
import { byPath, convert } from "../own/convert.ts";
import { forget, keep, keptAdapters } from "../own/store.ts";
import { text } from "../support/arguments.ts";
import { Folder } from "../weights/folder.ts";
import type { Site } from "../weights/site.ts";
import type { Listing } from "./adapter-set.ts";
import type { Engine } from "./architecture.ts";
import type { Recovery } from "./recovery.ts";

const listing = ({ name, blocks, files }: OwnAdapter): Listing => ({
  name,
  blocks,
  own: true,
  steps: null,
  bytes: 0,
  open: () => Folder.ofFiles(name, files),
});

/** The adapters that a visitor has added to a site's. */
export class OwnAdapters {
  private readonly own = new Map<string, OwnAdapter>();
  private last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly url: URL,
    private readonly site: Site,
    private readonly base: Folder,
    private readonly model: Recovery<Engine>,
    kept: readonly OwnAdapter[],
  ) {
    for (const adapter of kept) {
      this.own.set(adapter.name, adapter);
      model.engine.adapters.list(listing(adapter));
    }
  }

  /** One at a time, because each conversion takes much memory, and the first free name. */
  add(given: File | Iterable<File>, options: AddOptions): Promise<AddedAdapter> {
    const added = this.last.then(() => this.addNow(given instanceof Blob ? [given] : [...given], options));
    this.last = added.catch(() => {});
    return added;
  }

  /** With no `name` among the options, it takes its own, made unique. */
  async addPacked(packed: OwnAdapter, options: AddOptions, turnOn = true): Promise<AddedAdapter> {
    // Another tab may have kept one since this model was loaded.
    const kept = options.keep === false ? [] : await keptAdapters(this.url);
    const taken = [...this.model.engine.adapters.info, ...kept].map(({ name }) => name);
    const adapter = { ...packed, name: options.name ?? freeName(packed.name, taken) };
    if (turnOn) await this.model.run(({ adapters }) => adapters.add(listing(adapter), options.signal));
    else this.model.engine.adapters.list(listing(adapter));
    this.own.set(adapter.name, adapter);
    const notes = options.keep === false ? [] : await keep(this.url, adapter);
    return { name: adapter.name, triggerWords: adapter.triggerWords, notes };
  }

  checkName(name: string | undefined): void {
    if (name !== undefined && (!text("name", name) || this.site.adapters.some((record) => record.name === name))) {
      throw new RangeError(`An adapter cannot be named ${JSON.stringify(name)} on this site.`);
    }
  }

  async remove(name: string): Promise<void> {
    const adapter = this.named(name);
    await this.model.run(({ adapters }) => adapters.remove(name));
    this.own.delete(name);
    await forget(this.url, adapter);
  }

  async export(name: string): Promise<Blob> {
    return zipped(this.named(name));
  }

  /** Of those among these names that a visitor added. */
  fingerprints(names: readonly string[]): Promise<string[]> {
    return Promise.all(names.filter((name) => this.own.has(name)).map((name) => fingerprint(this.named(name))));
  }

  private async addNow(given: readonly File[], options: AddOptions): Promise<AddedAdapter> {
    if (!given.length || !given.every((file) => file instanceof Blob && file.name)) {
      throw new TypeError("files must be a File, or a list of them.");
    }
    this.checkName(options.name);
    const files = byPath(given);
    const ready = await packedAdapter(files);
    const packed = ready
      ? { adapter: ready, notes: await roundingNotes(ready, this.base.manifest) }
      : await convert(this.url, this.site, files, options);
    const added = await this.addPacked(packed.adapter, options);
    return { ...added, notes: [...packed.notes, ...added.notes] };
  }

  private named(name: string): OwnAdapter {
    const adapter = this.own.get(name);
    if (!adapter) throw new Error(`No adapter named ${JSON.stringify(name)} was added with addAdapter or train.`);
    return adapter;
  }
}
