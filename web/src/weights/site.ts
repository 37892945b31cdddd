import type { Precision } from "../api.ts";
import { dropCached, readCached, writeCached } from "./cache.ts";
import { checkFormat, type FileRecord, FORMATS, parseJson } from "./manifest.ts";
import { DownloadError, fetchChecked } from "./network.ts";

/** A weights folder, pinned by its manifest's hash. */
export interface FolderRecord {
  readonly folder: string;
  readonly sha256: string;
  readonly shard_bytes: number;
}

export interface AdapterRecord extends FolderRecord {
  readonly name: string;
  readonly enabled: boolean;
  readonly strength: number;
  readonly steps: number | null;
  readonly blocks: number;
}

/** The contents of site.json. */
export interface Site {
  /** The task's name. */
  readonly pipeline: string;
  /** Only the task and the family can read them. */
  readonly settings: unknown;
  /** Absent unless its builder chose one. */
  readonly precision?: Precision;
  readonly id: string;
  readonly base: FolderRecord & {
    readonly name: string;
    /** By part, those of its `shard_bytes` that are fetched only when they are needed. */
    readonly on_demand?: Readonly<Record<string, number>>;
  };
  readonly adapters: readonly AdapterRecord[];
  /** The folder that holds the tokenizer: the base's, or that of an adapter that brings its own. */
  readonly tokenizer: string;
  /** The adapters that have rows for that tokenizer's added tokens. While all are off, the base's own is used. */
  readonly tokenizer_adapters?: readonly string[];
  /** The folder of Pyodide and the packer, if the site has them. */
  readonly converter: string | null;
  /** Whether the site has the script that trains. */
  readonly trainer?: boolean;
  /** The runtime and the page's files, and then the page itself. The first release recorded neither. */
  readonly assets?: readonly FileRecord[];
  readonly page?: FileRecord;
}

/** Ends the key of the last site.json whose model loaded. The newest one is kept under its address alone. */
export const LAST_LOADED = " loaded";

/** Always asks the server. Only if that cannot be reached does the last copy serve, which pins its own weights. */
export async function fetchSite(url: URL, signal?: AbortSignal): Promise<Site> {
  const isFile = url.protocol === "file:";
  const last = (await readCached(url.href + LAST_LOADED)) ?? (await readCached(url.href));
  const bytes = await fetchChecked(url, {}, { signal, cache: "no-cache", hasty: isFile || Boolean(last) }).catch(
    (error) => {
      if (last && error instanceof DownloadError && error.kind === "passing") return last;
      if (!(isFile && error instanceof DownloadError)) throw error;
      throw new Error(`${url.pathname} cannot be fetched as a file. Serve its folder, and give that address.`);
    },
  );
  let site: Site & { format?: string };
  try {
    site = parseJson(bytes);
  } catch (cause) {
    // A network's login page.
    if (last) return parseJson(last);
    throw new Error(`${url.pathname} is not JSON. Check that the address is that of a site.json.`, { cause });
  }
  checkFormat(url.pathname, site, FORMATS.site);
  if (bytes !== last) await writeCached(url.href, bytes);
  return site;
}

/** This version then serves offline, and keeps its files, until another has loaded. */
export async function noteLoaded(url: URL, site: Site): Promise<void> {
  const key = url.href + LAST_LOADED;
  // If there is no room for it, the one before must not serve in its place.
  if (!(await writeCached(key, new TextEncoder().encode(JSON.stringify(site))))) await dropCached(key);
}
