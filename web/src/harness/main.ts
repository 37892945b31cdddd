// What `run`, `verify` and `doctor` call in their headless page. It drives the site's own copy of the runtime.
import type * as api from "../api.ts";
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import { type Choice, exportChoices, importChoices } from "../tuning/stored-choices.ts";
import { loaded, replaceModel } from "./session.ts";

const usualFetch = fetch.bind(globalThis);

export async function findGpu(): Promise<ReturnType<typeof describeAdapter> | null> {
  return findAdapter().then(describeAdapter, () => null);
}

export { answer, promptTokens, reply } from "./chat.ts";
export { tryPage } from "./page.ts";
export { decodeAudio, transcribe } from "./speech-to-text.ts";
export { paint } from "./text-to-image.ts";
export { checkTraining, train } from "./training.ts";

interface Opening extends api.LoadOptions {
  /** The URL of a base whose shards are served under /mirror/. Its other files still test its own server. */
  readonly mirrored?: string;
  /** What earlier runs measured. */
  readonly kernels: Record<string, Choice>;
}

export async function open({ mirrored, kernels, ...options }: Opening) {
  globalThis.fetch = (given, init) => {
    const [address, shards] = [String(given), `${mirrored}/shard_`];
    return usualFetch(mirrored && address.startsWith(shards) ? address.replace(shards, "/mirror/shard_") : given, init);
  };
  replaceModel(undefined);
  // This profile is thrown away, and keeps its storage in memory.
  Object.defineProperty(globalThis, "caches", { value: undefined, configurable: true });
  const runtime: typeof api = await import(new URL("site/assets/webpack-lora.js", import.meta.url).href);
  await importChoices(kernels);
  const model = await runtime.load("site/site.json", options);
  replaceModel(model);
  const { float16, precision } = model.device;
  return { float16, int8: precision === "int8", kernels: await exportChoices() };
}

export const close = (): void => replaceModel(undefined);

export async function setAdapters(strengths: Record<string, api.Strength>): Promise<void> {
  await loaded().setAdapters(strengths);
}
