// Downloads, in the browser's Cache Storage under their hashes, so that all sites of an origin share them.
// It is only ever a help: where it is absent, turned off or full, each of these does nothing.
import type { Bytes } from "../support/checksums.ts";

const NAME = "webpack-lora";
const LARGEST_REPORTED_BYTES = 10 * 2 ** 30;
const addressOf = (key: string) => `${location.origin}/.${NAME}/${encodeURIComponent(key)}`;
const sizeOf = (response: Response | undefined) => Number(response?.headers.get("Content-Length") ?? 0);

async function withCache<T>(use: (cache: Cache) => Promise<T>): Promise<T | undefined> {
  try {
    return await use(await caches.open(NAME));
  } catch {
    return undefined;
  }
}

/** Whether there is such a thing here, even if it is denied. A sandboxed frame throws at the mere name. */
export function hasCacheApi(): boolean {
  try {
    return globalThis.caches !== undefined;
  } catch {
    return true;
  }
}

export const hasCache = async (): Promise<boolean> => (await withCache(async () => true)) ?? false;

export const readCached = (key: string): Promise<Bytes | undefined> =>
  withCache(async (cache) => {
    const response = await cache.match(addressOf(key));
    return response && new Uint8Array(await response.arrayBuffer());
  });

/** Says whether it was kept. */
export const writeCached = (key: string, bytes: Bytes): Promise<true | undefined> =>
  withCache(async (cache) => {
    await cache.put(addressOf(key), new Response(bytes, { headers: { "Content-Length": `${bytes.length}` } }));
    return true as const;
  });

export const dropCached = (key: string) => withCache((cache) => cache.delete(addressOf(key)));

/** Of the entries under these keys, or of all. */
export async function cachedBytes(keys?: readonly string[]): Promise<number> {
  const found = await withCache(async (cache) =>
    keys ? Promise.all(keys.map((key) => cache.match(addressOf(key)))) : cache.matchAll(),
  );
  return [...(found ?? [])].reduce((sum, response) => sum + sizeOf(response), 0);
}

/** Chromium would free a deleted cache's room only once the garbage collector has run, so its entries go first. */
export const clearCache = () =>
  withCache(async (cache) => {
    await Promise.all((await cache.keys()).map((key) => cache.delete(key)));
    await caches.delete(NAME);
  });

export async function cachedKeys(): Promise<string[]> {
  const requests = (await withCache((cache) => cache.keys())) ?? [];
  return requests.map(({ url }) => decodeURIComponent(url.slice(addressOf("").length)));
}

/** How much more the browser would keep, as far as it says. */
export async function freeBytes(): Promise<number> {
  const { quota = Infinity, usage = 0 } = (await withCache(() => navigator.storage.estimate())) ?? {};
  // So that sites cannot tell private windows apart, Chrome reports this much where there is any more.
  return quota - usage < LARGEST_REPORTED_BYTES ? quota - usage : Infinity;
}
