import type { DownloadOptions } from "../api.ts";

/** What a manifest promises about a file. */
export interface Promised {
  readonly bytes?: number | undefined;
  readonly sha256?: string | undefined;
}

export interface Transfer {
  readonly signal?: AbortSignal | undefined;
  readonly onBytes?: ((count: number) => void) | undefined;
}

/** Reports files of these sizes as one download. */
export function countBytes(sizes: readonly number[], options: DownloadOptions): Transfer {
  const total = sizes.reduce((sum, size) => sum + size, 0);
  let loaded = 0;
  const onBytes = (count: number) => {
    loaded += count;
    options.onProgress?.({ loaded, total });
  };
  return { signal: options.signal, onBytes };
}

export const parseJson = <T>(bytes: Uint8Array): T => JSON.parse(new TextDecoder().decode(bytes)) as T;

/** A file whose name has no hash in it gets one in its query, so that no cache can serve another version's. */
export function pinned(url: URL, sha256: string): URL {
  return new URL(`?v=${sha256.slice(0, 16)}`, url);
}

/** Fetches a file and checks it. One with no hash is revalidated instead. */
export async function download(
  url: URL,
  promised: Promised,
  transfer: Transfer = {},
): Promise<Uint8Array<ArrayBuffer>> {
  const { signal, onBytes } = transfer;
  const name = url.origin + url.pathname;
  let bytes: Uint8Array<ArrayBuffer>;
  try {
    const response = await fetch(url, { signal: signal ?? null, cache: promised.sha256 ? "default" : "no-cache" });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const counted = response.body?.pipeThrough(
      new TransformStream<Uint8Array, Uint8Array>({
        transform(chunk, controller) {
          onBytes?.(chunk.length);
          controller.enqueue(chunk);
        },
      }),
    );
    bytes = new Uint8Array(await new Response(counted).arrayBuffer());
  } catch (cause) {
    signal?.throwIfAborted();
    throw new Error(`Could not download ${name}: ${(cause as Error).message}.`, { cause });
  }
  return checkBytes(bytes, promised, name, "Reload, or upload the site again");
}

export async function checkBytes(bytes: Uint8Array<ArrayBuffer>, promised: Promised, name: string, remedy: string) {
  if (promised.bytes !== undefined && bytes.length !== promised.bytes) {
    throw new Error(`${name} has ${bytes.length} bytes, not ${promised.bytes}. ${remedy}.`);
  }
  if (promised.sha256 && (await sha256(bytes)) !== promised.sha256) {
    throw new Error(`${name} does not have the SHA-256 that is recorded for it. ${remedy}.`);
  }
  return bytes;
}

async function sha256(bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
