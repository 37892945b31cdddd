// Removes the downloads that no site of this origin uses any more, as after a redeploy.
import { heldLocks, withLock } from "../support/locks.ts";
import { cachedBytes, cachedKeys, dropCached, freeBytes, hasCache, readCached } from "./cache.ts";
import { type FileRecord, type Manifest, parseJson } from "./manifest.ts";
import { bytesOf, shardsOf } from "./on-demand.ts";
import { type FolderRecord, LAST_LOADED, type Site } from "./site.ts";

/** Begins the name of a lock, which goes on with the hashes of the manifests that a loaded model may still read. */
const IN_USE = "webpack-lora is using ";
const HASH = /^[0-9a-f]{64}$/;

const manifestsOf = (site: Site): string[] => [site.base, ...site.adapters].map(({ sha256 }) => sha256);

const hashesOf = (files: readonly FileRecord[]): string[] => files.map(({ sha256 }) => sha256);

/** The hashes of some of the files that a cached manifest lists. There are none if it is absent or damaged. */
async function filesOf(manifestHash: string, choose: (manifest: Manifest) => FileRecord[]): Promise<string[]> {
  try {
    const manifest = parseJson<Manifest>((await readCached(manifestHash)) as Uint8Array);
    return hashesOf(choose(manifest));
  } catch {
    return [];
  }
}

async function manifestsOfCachedSite(address: string): Promise<string[]> {
  try {
    return manifestsOf(parseJson<Site>((await readCached(address)) as Uint8Array));
  } catch {
    return [];
  }
}

const allFilesOf = (manifestHash: string) => filesOf(manifestHash, ({ files, assets = [] }) => [...files, ...assets]);

/** Of a part that is fetched on demand, or with none, of all that loading fetches. */
export async function keptBytesOf(manifestHash: string, part?: string): Promise<number> {
  const choose = (manifest: Manifest) => [...shardsOf(manifest, part), ...(part ? [] : (manifest.assets ?? []))];
  return cachedBytes(await filesOf(manifestHash, choose));
}

/** Keeps this version's files from removal, by any tab, until the function that it returns is called. */
export async function holdFiles(site: Site): Promise<() => void> {
  if (!(await hasCache())) return () => {};
  return new Promise((held) => {
    const name = IN_USE + manifestsOf(site).join(" ");
    void withLock(name, { mode: "shared" }, () => new Promise<void>((release) => held(release)));
  });
}

/** What stays is what each site's newest and last loaded site.json name, and what any loaded model holds. */
export async function removeUnusedFiles(): Promise<void> {
  // These are listed first, so a file that another tab is downloading now is not among them.
  const keys = await cachedKeys();
  if (!keys.length) return;
  const manifests = [
    ...(await heldLocks()).flatMap((name) => (name.startsWith(IN_USE) ? name.slice(IN_USE.length).split(" ") : [])),
    ...(await Promise.all(keys.filter((key) => !HASH.test(key)).map(manifestsOfCachedSite))).flat(),
  ];
  const used = new Set([...manifests, ...(await Promise.all([...new Set(manifests)].map(allFilesOf))).flat()]);
  await Promise.all(keys.filter((key) => HASH.test(key) && !used.has(key)).map(dropCached));
}

/** Where room is short, the versions that newer ones have replaced go too. */
export async function removeReplacedFiles(): Promise<void> {
  for (const key of (await cachedKeys()).filter((key) => key.endsWith(LAST_LOADED))) {
    const [loaded, newest] = await Promise.all([key, key.slice(0, -LAST_LOADED.length)].map(manifestsOfCachedSite));
    if (newest?.length && `${loaded}` !== `${newest}`) await dropCached(key);
  }
  await removeUnusedFiles();
}

/** An old version usually stays until the new one has loaded, so that a broken download leaves one that works. */
export async function makeRoomFor(base: Manifest, adapters: readonly FolderRecord[]): Promise<void> {
  const shards = shardsOf(base);
  let missing = bytesOf(shards) - (await cachedBytes(hashesOf(shards)));
  for (const { sha256, shard_bytes } of adapters) missing += shard_bytes - (await keptBytesOf(sha256));
  if (missing > (await freeBytes())) await removeReplacedFiles();
}
