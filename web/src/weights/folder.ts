import { type Bytes, mismatchOf } from "../support/checksums.ts";
import { download, type FetchOptions, pinned } from "./download.ts";
import {
  checkFormat,
  type Entry,
  type FileRecord,
  FORMATS,
  type Format,
  MANIFEST,
  type Manifest,
  manifestIn,
  parseJson,
} from "./manifest.ts";
import { DownloadError } from "./network.ts";
import { withNothingOnDemand } from "./on-demand.ts";
import type { FolderRecord, Site } from "./site.ts";

/** Gets a file, and checks it against its record. */
type Read = (file: FileRecord, transfer: FetchOptions) => Promise<Bytes>;

/** A weights folder, on a server or in the browser. */
export class Folder {
  private readonly entries: ReadonlyMap<string, Entry>;

  private constructor(
    readonly label: string,
    readonly manifest: Manifest,
    format: Format,
    readonly read: Read,
  ) {
    checkFormat(label, manifest, format);
    this.entries = new Map(manifest.entries.map((entry) => [entry.name, entry]));
  }

  static async open(site: URL, record: FolderRecord, format: Format, signal?: AbortSignal): Promise<Folder> {
    const url = new URL(`${record.folder}/${MANIFEST}`, site);
    const explain = (error: unknown): never => {
      if (error instanceof DownloadError && error.kind !== "passing" && URL.canParse(record.folder))
        error.message +=
          " If the base at that address has changed, the site's author must restore it or build the site on the new one.";
      throw error;
    };
    const bytes = await download(pinned(url, record.sha256), record, { signal }).catch(explain);
    const manifest = parseJson<Manifest>(bytes);
    return new Folder(url.pathname, manifest, format, (file, transfer) => {
      const address = new URL(file.name, url);
      const versioned = manifest.files.includes(file) ? address : pinned(address, file.sha256);
      return download(versioned, file, transfer, { sha256: record.sha256, bytes }).catch(explain);
    });
  }

  static async ofFiles(label: string, files: ReadonlyMap<string, Blob>): Promise<Folder> {
    const manifest = await manifestIn(files);
    return new Folder(label, manifest, FORMATS.adapter, async (file) => {
      const blob = files.get(file.name);
      if (!blob) throw new Error(`${label} lacks ${file.name}. Add all of its files together.`);
      const bytes = new Uint8Array(await blob.arrayBuffer());
      const mismatch = await mismatchOf(bytes, file);
      if (mismatch) throw new Error(`${file.name} of ${label} is damaged: ${mismatch}. Pack it again.`);
      return bytes;
    });
  }

  /** The same base, all of which loading fetches. */
  whole(): Folder {
    return new Folder(this.label, withNothingOnDemand(this.manifest), FORMATS.base, this.read);
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  entry(name: string): Entry {
    const entry = this.entries.get(name);
    if (!entry) throw new Error(`${this.label} has no entry named ${name}.`);
    return entry;
  }

  shard(index: number): FileRecord {
    const file = this.manifest.files[index];
    if (!file) throw new Error(`${this.label} has an entry that runs past its last shard.`);
    return file;
  }

  asset(name: string): FileRecord {
    const file = this.manifest.assets?.find((asset) => asset.name === name);
    if (!file) throw new Error(`${this.label} lists no ${name}.`);
    return file;
  }

  async json<T>(name: string, transfer: FetchOptions): Promise<T> {
    return parseJson(await this.read(this.asset(name), transfer));
  }
}

/** The base, or the adapter that brings its own tokenizer. */
export async function tokenizerFolder(url: URL, site: Site, base: Folder, signal?: AbortSignal): Promise<Folder> {
  const bringer = site.adapters.find(({ folder }) => folder === site.tokenizer);
  return bringer ? Folder.open(url, bringer, FORMATS.adapter, signal) : base;
}
