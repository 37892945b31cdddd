// The page's model: loaded when it is first needed, and again if the GPU fails.
import type * as api from "../api.ts";
import type { OwnAdapter } from "../own/adapter.ts";
import { adapterBytes, startingAdapters } from "./adapters.ts";
import { form, showBytes } from "./dom.ts";
import { showWork } from "./status.ts";

type Stack = Readonly<Record<string, api.Strength>>;

export const baseBytes = Number(form.dataset.bytes);
const downloaded = new Set<string>();
const offered = new Map<string, OwnAdapter>();
let model: api.Model | undefined;

/** What has yet to be downloaded before these adapters can run. */
export function bytesToFetch(stack: Stack): number {
  const names = new Set([...Object.keys(stack), ...startingAdapters]);
  const missing = [...names].filter((name) => !downloaded.has(name));
  return missing.reduce((sum, name) => sum + (adapterBytes.get(name) ?? 0), model ? 0 : baseBytes);
}

export async function modelWith(stack: Stack, signal: AbortSignal): Promise<api.Model> {
  const total = bytesToFetch(stack);
  const onProgress = ({ loaded }: api.Progress) => {
    if (signal.aborted) return;
    const done = total - bytesToFetch(stack) + loaded;
    showWork("Downloading", `${showBytes(done)} of ${showBytes(total)}`, done / total);
  };
  if (!model) {
    showWork("Starting");
    // The query is this file's, which changes whenever the runtime does.
    const here = new URL(import.meta.url);
    const client: typeof api = await import(new URL(`webpack-lora-client.js${here.search}`, here).href);
    model = await client.load("site.json", { onProgress, signal });
    for (const name of startingAdapters) downloaded.add(name);
  }
  for (const { name, files } of offered.values()) {
    // The model lists those that the browser kept before it loaded.
    if (!Object.hasOwn(stack, name) || model.adapters.some((listed) => listed.name === name)) continue;
    const named = [...files].map(([path, file]) => new File([file], path));
    await model.addAdapter(named, { name, keep: false, signal });
  }
  await model.setAdapters(stack, { onProgress, signal });
  for (const name of Object.keys(stack)) downloaded.add(name);
  return model;
}

/** Makes a visitor's adapter one that a stack may name. */
export function offer(adapter: OwnAdapter): void {
  offered.set(adapter.name, adapter);
}

export async function withdraw(name: string): Promise<void> {
  offered.delete(name);
  if (model?.adapters.some((listed) => listed.name === name)) await model.removeAdapter(name);
}

export function forgetModel(): void {
  model?.dispose();
  model = undefined;
  downloaded.clear();
}
