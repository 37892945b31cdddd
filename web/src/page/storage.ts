// What this browser keeps of earlier downloads.
import { cachedBytes, clearCache, readCached } from "../weights/cache.ts";
import { parseJson } from "../weights/download.ts";
import type { Manifest } from "../weights/manifest.ts";
import { element, elements, form, showBytes } from "./dom.ts";

const line = element("#storage", document);
const folders = [form, ...elements("[data-manifest]")];
const kept = new Map<string | undefined, number>();

/** Of an adapter's files, or the base's. */
export const keptBytes = (adapter?: string): number => kept.get(adapter) ?? 0;

async function keptOf(manifestHash: string): Promise<number> {
  try {
    const { files, assets = [] } = parseJson<Manifest>((await readCached(manifestHash)) as Uint8Array);
    return await cachedBytes([...files, ...assets].map(({ sha256 }) => sha256));
  } catch {
    return 0;
  }
}

export async function countStorage(): Promise<void> {
  for (const { dataset } of folders) kept.set(dataset.name, await keptOf(dataset.manifest as string));
  const total = await cachedBytes();
  element("span", line).textContent = `This browser keeps ${showBytes(total)} of models from ${location.host}.`;
  line.hidden = total === 0;
}

export function watchStorage(onCleared: () => void): void {
  element("button", line).addEventListener("click", async () => {
    await clearCache();
    await countStorage();
    onCleared();
  });
}
