// The page's model: loaded when it is first needed, and again if the GPU fails.
import type * as api from "../api.ts";
import type { OwnAdapter } from "../own/adapter.ts";
import { importBeside } from "../support/import-script.ts";
import { showBytes } from "../support/units.ts";
import { fetchSite, type Site } from "../weights/site.ts";
import { adapterBytes, startingAdapters } from "./adapters.ts";
import { element, form } from "./dom.ts";
import { saveForOffline } from "./offline.ts";
import { showWork } from "./status.ts";
import { expectBaseToBeKept, keepDownloads, keptBytes, missingBytes, PARTS, partBytes } from "./storage.ts";
import { wholeSwitch } from "./whole-model.ts";

type Stack = Readonly<Record<string, api.Strength>>;

export const SITE = new URL("site.json", document.baseURI);
export const memory = element<HTMLSelectElement>("#memory");
export const baseBytes = Number(form.dataset.bytes);
const downloaded = new Set<string>();
const offered = new Map<string, OwnAdapter>();
const handedOver = new Map<string, OwnAdapter>();
/** Those of the base's parts on demand that the model has fetched whole. */
const partsAtHand = new Set<string>();
let model: api.Model | undefined;

const lacking = (parts: readonly string[]) => parts.filter((part) => !partsAtHand.has(part));
/** Those that the visitor has asked for in advance. Only loading the model again fetches them. */
const partsToLoad = () => (wholeSwitch?.checked ? lacking(PARTS) : []);

/** The page was written for one version of the site, and must not run another. */
export async function currentSite(signal: AbortSignal): Promise<Site> {
  const site = await fetchSite(SITE, signal);
  if (site.id !== form.dataset.site) throw new Error("This site has been updated. Reload the page.");
  return site;
}

/** What has yet to be read before these adapters can run, less what `saved` says of each part. */
function bytesToRead(stack: Stack, saved: (adapter?: string) => number = () => 0): number {
  const names = new Set([...Object.keys(stack), ...startingAdapters]);
  const missing = [...names].filter((name) => !downloaded.has(name));
  const sizes = missing.map((name) => (adapterBytes.get(name) ?? 0) - saved(name));
  return Math.max(
    0,
    sizes.reduce((sum, size) => sum + size, model ? 0 : baseBytes - saved()),
  );
}

/** `parts` are those on demand that the job will need. */
export const bytesToFetch = (stack: Stack, parts: readonly string[] = []): number =>
  bytesToRead(stack, keptBytes) + missingBytes(lacking(wholeSwitch?.checked ? PARTS : parts));

export function noteFetched(parts: readonly string[]): void {
  for (const part of parts) partsAtHand.add(part);
}

export const forgetFetched = (): void => partsAtHand.clear();

export async function modelWith(stack: Stack, signal: AbortSignal, show = showWork): Promise<api.Model> {
  const whole = partsToLoad().length > 0;
  if (whole) forgetModel();
  const left = () => bytesToRead(stack) + partBytes(partsToLoad());
  const total = left();
  const phase = bytesToFetch(stack) ? "Downloading" : "Loading";
  const onProgress = ({ loaded }: api.Progress) => {
    if (signal.aborted) return;
    const done = total - left() + loaded;
    show(phase, `${showBytes(done)} of ${showBytes(total)}`, done / total);
  };
  if (!model) {
    show("Starting");
    const site = await currentSite(signal);
    const client = await importBeside<typeof api>("webpack-lora-client.js", signal);
    const options = { fetchedSite: site, gpuMemory: Number(memory.value) || undefined, whole, onProgress, signal };
    const checkBaseIsKept = expectBaseToBeKept(site.base.shard_bytes, whole);
    model = await client.load(SITE, options).catch((error: Error) => {
      const hasOnlyTheUsualParts = whole && missingBytes(PARTS) > 0 && bytesToRead({}, keptBytes) === 0;
      if (!hasOnlyTheUsualParts || error.name !== "Error") throw error;
      throw new Error(`${error.message} Or turn off "Download the whole model", to use the part that is stored.`);
    });
    if (whole) noteFetched(PARTS);
    for (const name of startingAdapters) downloaded.add(name);
    void saveForOffline(SITE, site);
    await checkBaseIsKept();
  }
  for (const [name, adapter] of offered) {
    // One of this name that the model found in storage may since have been replaced.
    if (!Object.hasOwn(stack, name) || handedOver.get(name) === adapter) continue;
    const { files } = adapter;
    const named = [...files].map(([path, file]) => new File([file], path));
    await model.addAdapter(named, { name, keep: false, signal });
    handedOver.set(name, adapter);
  }
  await model.setAdapters(stack, { onProgress, signal });
  for (const name of Object.keys(stack)) downloaded.add(name);
  if (phase === "Downloading") keepDownloads();
  return model;
}

/** Makes a visitor's adapter one that a stack may name. */
export function offer(adapter: OwnAdapter): void {
  offered.set(adapter.name, adapter);
}

export async function withdraw(name: string): Promise<void> {
  offered.delete(name);
  if (handedOver.delete(name)) await model?.removeAdapter(name);
}

export function forgetModel(): void {
  model?.dispose();
  model = undefined;
  downloaded.clear();
  partsAtHand.clear();
  handedOver.clear();
}
