// Copies of a site's page for a visit with no network. Each version has a cache of its own, so none can mix with another.

const PREFIX = "webpack-lora-page ";

/** `folder` is the site's URL, with its last slash. */
export const cacheNameOf = (folder: string, version: string): string => `${PREFIX}${folder} ${version}`;

/** From the newest to the oldest. */
export async function cacheNamesOf(folder: string): Promise<string[]> {
  return (await caches.keys()).filter((name) => name.startsWith(cacheNameOf(folder, ""))).reverse();
}

/** The page is saved last, so a cache that has it is whole. */
export async function newestWhole(folder: string): Promise<Cache | undefined> {
  for (const name of await cacheNamesOf(folder)) {
    if (await caches.match(folder, { cacheName: name })) return caches.open(name);
  }
  return undefined;
}

export async function forgetSavedPages(): Promise<void> {
  const names = (await globalThis.caches?.keys().catch(() => [])) ?? [];
  await Promise.all(names.filter((name) => name.startsWith(PREFIX)).map((name) => caches.delete(name)));
}
