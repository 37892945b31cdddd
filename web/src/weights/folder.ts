import { download, parseJson, pinned, type Transfer } from "./download.ts";
import { checkFormat, type Entry, type FileRecord, type Manifest } from "./manifest.ts";
import type { FolderRecord } from "./site.ts";

/** A weights folder on a server. */
export class Folder {
  private readonly entries: ReadonlyMap<string, Entry>;

  private constructor(
    readonly url: URL,
    readonly manifest: Manifest,
  ) {
    this.entries = new Map(manifest.entries.map((entry) => [entry.name, entry]));
  }

  static async open(site: URL, record: FolderRecord, format: string, signal?: AbortSignal): Promise<Folder> {
    const url = new URL(`${record.folder}/manifest.json`, site);
    const manifest = parseJson<Manifest>(await download(pinned(url, record.sha256), record, { signal }));
    checkFormat(url, manifest, format);
    return new Folder(url, manifest);
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  entry(name: string): Entry {
    const entry = this.entries.get(name);
    if (!entry) throw new Error(`${this.url.pathname} has no entry named ${name}.`);
    return entry;
  }

  shard(index: number): FileRecord {
    const file = this.manifest.files[index];
    if (!file) throw new Error(`${this.url.pathname} has an entry that runs past its last shard.`);
    return file;
  }

  asset(name: string): FileRecord {
    const file = this.manifest.assets?.find((asset) => asset.name === name);
    if (!file) throw new Error(`${this.url.pathname} lists no ${name}.`);
    return file;
  }

  async json<T>(name: string, transfer: Transfer): Promise<T> {
    const file = this.asset(name);
    return parseJson(await download(pinned(new URL(name, this.url), file.sha256), file, transfer));
  }
}
