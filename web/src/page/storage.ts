// What this browser keeps of earlier downloads, and how much more it would.

import { showBytes } from "../support/units.ts";
import { cachedBytes, clearCache, freeBytes, hasCache } from "../weights/cache.ts";
import { keptBytesOf } from "../weights/housekeeping.ts";
import { add, element, elements, form } from "./dom.ts";
import { isEmbedded, standaloneAddress } from "./embedded.ts";
import { forgetSavedPages } from "./saved-pages.ts";

const NO_STORAGE = "This browser lets the page keep nothing, so each visit downloads the model again.";
const [line, room] = [element("#storage", document), element("#room")];
const folders = [form, ...elements("[data-manifest]")];
const kept = new Map<string | undefined, number>();
const partSizes: Readonly<Record<string, number>> = JSON.parse(form.dataset.onDemand ?? "{}");
const keptParts = new Map<string, number>();
let free = Infinity;
let lastShortfall = "";
let timesCleared = 0;
/** Browsers that block other sites' cookies give a frame no storage at all. */
let hasStorage = true;

/** Those of the base that are fetched on demand. */
export const PARTS = Object.keys(partSizes);
export const partBytes = (parts: readonly string[]): number =>
  parts.reduce((sum, part) => sum + (partSizes[part] ?? 0), 0);
export const missingBytes = (parts: readonly string[]): number =>
  parts.reduce((left, part) => left - (keptParts.get(part) ?? 0), partBytes(parts));

/** Of an adapter's files, or of those of the base that loading fetches. */
export const keptBytes = (adapter?: string): number => kept.get(adapter) ?? 0;

export async function countStorage(): Promise<void> {
  for (const { dataset } of folders) kept.set(dataset.name, await keptBytesOf(dataset.manifest as string));
  for (const part of PARTS) keptParts.set(part, await keptBytesOf(form.dataset.manifest as string, part));
  free = await freeBytes();
  hasStorage = await hasCache();
  const total = await cachedBytes();
  element("span", line).textContent = `This browser keeps ${showBytes(total)} of models from ${location.host}.`;
  line.hidden = total === 0;
}

const shortfall = (verb: string, part: number, whole: number): string =>
  part < whole
    ? `This browser ${verb} ${showBytes(part)} of the ${showBytes(whole)}, ` +
      "so each visit would download the rest again. Free some disk space, or leave any private window."
    : "";

export function warnOfRoom(downloadBytes: number): void {
  if (hasStorage || !isEmbedded) {
    room.textContent = lastShortfall || shortfall("has room to keep", Math.max(free, 0), downloadBytes);
    return;
  }
  if (!room.firstChild) {
    room.append("This browser lets an embedded page keep nothing, so each visit downloads the model again. ");
    add(room, "a", "", "Open it by itself");
  }
  element<HTMLAnchorElement>("a", room).href = standaloneAddress();
}

/** Returns the check to make once the base has loaded, since a browser may have less room than it said. */
export function expectBaseToBeKept(shardBytes: number, whole: boolean): () => Promise<void> {
  const before = timesCleared;
  return async () => {
    await countStorage();
    const wanted = whole ? shardBytes : shardBytes - partBytes(PARTS);
    const keptOfParts = whole ? partBytes(PARTS) - missingBytes(PARTS) : 0;
    // Its shards can be counted only if its manifest was kept.
    const bytes = keptBytes() ? keptBytes() + keptOfParts : await cachedBytes();
    const warning = hasStorage ? shortfall("could keep only", bytes, wanted) : NO_STORAGE;
    lastShortfall = timesCleared > before ? "" : warning;
  };
}

/** Firefox asks the visitor, so this waits until they have done something on the page. */
export function keepDownloads(): void {
  if (navigator.userActivation?.hasBeenActive) navigator.storage?.persist?.().catch(() => {});
}

export function watchStorage(onCleared: () => void): void {
  element("button", line).addEventListener("click", async () => {
    timesCleared++;
    lastShortfall = "";
    await Promise.all([clearCache(), forgetSavedPages()]);
    await countStorage();
    onCleared();
  });
}
