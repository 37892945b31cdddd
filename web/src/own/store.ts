// Keeps a visitor's adapters in the browser, apart for each site of an origin.
import { del, entries, set } from "idb-keyval";
import { storeIn } from "../support/database.ts";
import { fingerprint, freeName, type OwnAdapter } from "./adapter.ts";

const store = storeIn("webpack-lora", "adapters");
const keyOf = (site: URL, name: string) => [site.origin + site.pathname, name];

/** There are none where storage is turned off, or under Node. One whose name the site has since taken gets another. */
export async function keptAdapters(site: URL, sitesOwn: readonly string[] = []): Promise<OwnAdapter[]> {
  try {
    const all = await entries<string[], OwnAdapter>(store);
    const kept = all.filter(([key, { name }]) => key[0] === keyOf(site, name)[0]).map(([, adapter]) => adapter);
    for (const [i, adapter] of kept.entries()) {
      if (!sitesOwn.includes(adapter.name)) continue;
      const name = freeName(adapter.name, [...sitesOwn, ...kept.map((each) => each.name)]);
      kept[i] = { ...adapter, name };
      await set(keyOf(site, name), kept[i], store);
      await del(keyOf(site, adapter.name), store);
    }
    return kept;
  } catch {
    return [];
  }
}

/** Returns a note for the visitor if it could not. */
export async function keep(site: URL, adapter: OwnAdapter): Promise<string[]> {
  try {
    await set(keyOf(site, adapter.name), adapter, store);
    return [];
  } catch {
    return [`The browser's storage is full or turned off, so ${adapter.name} will be gone after a reload.`];
  }
}

/** Another tab may since have kept a different adapter under its name, and that one stays. */
export async function forget(site: URL, adapter: OwnAdapter): Promise<void> {
  const kept = (await keptAdapters(site)).find(({ name }) => name === adapter.name);
  if (kept && (await fingerprint(kept)) === (await fingerprint(adapter))) await del(keyOf(site, kept.name), store);
}
