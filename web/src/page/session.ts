// The page's model: loaded when it is first needed, and again if the GPU fails.
import type * as api from "../api.ts";
import { adapterBytes, startingAdapters } from "./adapters.ts";
import { form, showBytes } from "./dom.ts";
import { showWork } from "./status.ts";

type Stack = Readonly<Record<string, api.Strength>>;

export const baseBytes = Number(form.dataset.bytes);
const downloaded = new Set<string>();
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
  await model.setAdapters(stack, { onProgress, signal });
  for (const name of Object.keys(stack)) downloaded.add(name);
  return model;
}

export function forgetModel(): void {
  model?.dispose();
  model = undefined;
  downloaded.clear();
}
