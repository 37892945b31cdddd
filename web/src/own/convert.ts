import type { DownloadOptions } from "../api.ts";
import { unlessAborted } from "../support/abort.ts";
import { startWorker, workerFailure } from "../support/start-worker.ts";
import { Folder, tokenizerFolder } from "../weights/folder.ts";
import { FORMATS, MANIFEST, TOKENIZER_FILES } from "../weights/manifest.ts";
import type { Site } from "../weights/site.ts";
import { type Files, type OwnAdapter, packedAdapter } from "./adapter.ts";

export interface ConversionRequest {
  readonly files: Files;
  /** The base's manifest, and the site's tokenizer and settings. */
  readonly base: Files;
  readonly baseName: string;
}

interface Converted {
  readonly files: Files;
  readonly notes: readonly string[];
}

export type ConversionMessage =
  Converted | { readonly error: string } | { readonly loaded: number; readonly total: number };

export const byPath = (files: readonly File[]): Files =>
  new Map(files.map((file) => [file.webkitRelativePath || file.name, file]));

/** Packs a trainer's files with the command line's own Python, in a worker that lives only as long as that takes. */
export async function convert(
  url: URL,
  site: Site,
  files: Files,
  options: DownloadOptions,
): Promise<{ adapter: OwnAdapter; notes: readonly string[] }> {
  if (!site.converter || typeof Worker === "undefined") {
    const why = site.converter ? "The converter needs a browser" : "This site was built without the converter";
    throw new Error(`${why}.\nRun \`webpack-lora pack\` on the adapter, and add the files that it writes.`);
  }
  if (!isSecureContext) throw new Error("Files cannot be checked over plain http. Open this page over https.");
  const { signal } = options;
  const folder = await Folder.open(url, site.base, FORMATS.base, signal);
  // A visitor's adapter must work by itself, and so without the tokens that the site's adapters add.
  const vocabulary = site.tokenizer_adapters ? folder : await tokenizerFolder(url, site, folder, signal);
  const base = new Map([[MANIFEST, new Blob([JSON.stringify(folder.manifest)])]]);
  base.set("settings.json", new Blob([JSON.stringify(site.settings)]));
  for (const name of TOKENIZER_FILES)
    base.set(name, new Blob([await vocabulary.read(vocabulary.asset(name), { signal })]));

  const worker = startWorker(new URL(`${site.converter}/worker.js`, url));
  try {
    const converting = new Promise<Converted>((resolve, reject) => {
      signal?.throwIfAborted();
      worker.onerror = (event) => {
        // It would otherwise go on to the worker that this runs in, and be taken for that one's failure.
        event.preventDefault();
        reject(workerFailure(event));
      };
      worker.onmessage = ({ data }: MessageEvent<ConversionMessage>) => {
        if ("error" in data) reject(new Error(data.error));
        else if ("files" in data) resolve(data);
        else options.onProgress?.(data);
      };
      worker.postMessage({ files, base, baseName: site.base.name } satisfies ConversionRequest);
    });
    const converted = await unlessAborted(signal, converting);
    return { adapter: (await packedAdapter(converted.files)) as OwnAdapter, notes: converted.notes };
  } finally {
    worker.terminate();
  }
}
