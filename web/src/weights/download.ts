import type { DownloadOptions } from "../api.ts";
import { type Bytes, type Expected, mismatchOf } from "../support/checksums.ts";
import { withLock } from "../support/locks.ts";
import { cachedBytes, dropCached, hasCache, readCached, writeCached } from "./cache.ts";
import { removeReplacedFiles } from "./housekeeping.ts";
import { fetchChecked } from "./network.ts";

export interface FetchOptions {
  readonly signal?: AbortSignal | undefined;
  readonly onBytes?: ((count: number) => void) | undefined;
  /** Is given the size of files that are about to be asked for, and are not yet in the total. */
  readonly onExpected?: ((bytes: number) => void) | undefined;
  /** Gives up at once if the server cannot be reached. */
  readonly hasty?: boolean | undefined;
  /** Is given the size of a file that was downloaded, and for which the browser's storage has no room. */
  readonly onUnkept?: ((bytes: number) => void) | undefined;
}

interface HashedFile {
  readonly sha256: string;
  readonly bytes: Bytes;
}

/** Says whether it was kept. Only a stored manifest can tell which files are still used. */
async function keep({ sha256, bytes }: HashedFile, manifest: HashedFile | undefined): Promise<boolean> {
  // The storage may have been cleared since the manifest came.
  const isListed = manifest && ((await cachedBytes([manifest.sha256])) || (await keep(manifest, undefined)));
  if (await writeCached(sha256, bytes)) return true;
  if (!isListed) return false;
  // A browser's estimate of its room can be far too high.
  await removeReplacedFiles();
  return (await writeCached(sha256, bytes)) ?? false;
}

/** Reports files of these sizes as one download. */
export function countBytes(sizes: readonly number[], options: DownloadOptions): FetchOptions {
  let [loaded, total] = [0, sizes.reduce((sum, size) => sum + size, 0)];
  const onBytes = (count: number) => {
    loaded += count;
    options.onProgress?.({ loaded, total });
  };
  const onExpected = (bytes: number) => {
    total += bytes;
    // A server that stalls sends no byte to report.
    onBytes(0);
  };
  return { signal: options.signal, onBytes, onExpected };
}

/** A file whose name has no hash in it gets one in its query, so that no cache can serve another version's. */
export function pinned(url: URL, sha256: string): URL {
  return new URL(`?v=${sha256.slice(0, 16)}`, url);
}

/** A file with the expected hash, from the cache or else the network. `listedIn` is its manifest. */
export async function download(
  url: URL,
  expected: Expected & { sha256: string },
  transfer: FetchOptions,
  listedIn?: HashedFile,
): Promise<Bytes> {
  const { signal, onBytes, hasty } = transfer;
  const { sha256 } = expected;
  let counted = 0;
  // What a retry brings again is not counted again.
  const onReached = (reached: number) => {
    if (reached > counted) onBytes?.(reached - counted);
    counted = Math.max(counted, reached);
  };
  if (!(await hasCache())) return fetchChecked(url, expected, { signal, onReached, hasty, cache: "default" });

  // A second tab waits here, and then finds what the first has fetched.
  return withLock(`webpack-lora ${sha256}`, signal ? { signal } : {}, async () => {
    const kept = await readCached(sha256);
    if (kept && !(await mismatchOf(kept, expected))) {
      signal?.throwIfAborted();
      onReached(kept.length);
      return kept;
    }
    if (kept) await dropCached(sha256);
    // The browser's own cache would hold it a second time, and would hold a bad answer too.
    const bytes = await fetchChecked(url, expected, { signal, onReached, hasty, cache: "no-store" });
    if (!(await keep({ sha256, bytes }, listedIn))) transfer.onUnkept?.(bytes.length);
    return bytes;
  });
}
