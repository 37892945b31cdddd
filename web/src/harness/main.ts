// What `run`, `verify` and `doctor` call in their headless page. It drives the site's own copy of the runtime.
import type * as api from "../api.ts";
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import type { Variants } from "../gpu/tuning.ts";
import type { Probe } from "../runtime/queue.ts";
import { exportChoices, importChoices } from "../tuning/stored-choices.ts";

interface Call<Options> {
  readonly options: Options;
  readonly probe?: Omit<Probe, "record" | "onLargeTiles">;
}

const usualFetch = fetch.bind(globalThis);
let model: api.Model | undefined;

function loaded(): api.Model {
  if (!model) throw new Error("The site did not load.");
  return model;
}

async function post(query: Record<string, string | number>, body: ArrayBufferView | string = ""): Promise<void> {
  const search = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  // As a Blob, because the debugging protocol would copy any other body to Playwright as text.
  const response = await fetch(`/message?${search}`, { method: "POST", body: new Blob([body as BlobPart]) });
  if (!response.ok) throw new Error(`A result was refused with status ${response.status}.`);
}

function probed<Options>({ options, probe }: Call<Options>): Options & { probe?: Probe } {
  const record: Probe["record"] = (name, values, cols) => post({ kind: "output", name, cols }, values);
  const onLargeTiles = () => post({ kind: "large tiles" });
  return { ...options, ...(probe && { probe: { ...probe, record, onLargeTiles } }) };
}

export async function findGpu(): Promise<ReturnType<typeof describeAdapter> | null> {
  return findAdapter().then(describeAdapter, () => null);
}

interface Opening extends api.LoadOptions {
  /** The URL of a base whose shards are served under /mirror/. Its other files still test its own server. */
  readonly mirrored?: string;
  /** What earlier runs measured. */
  readonly kernels: Record<string, Variants>;
}

export async function open({ mirrored, kernels, ...options }: Opening) {
  globalThis.fetch = (given, init) => {
    const [address, shards] = [String(given), `${mirrored}/shard_`];
    return usualFetch(mirrored && address.startsWith(shards) ? address.replace(shards, "/mirror/shard_") : given, init);
  };
  model?.dispose();
  model = undefined;
  // This profile is thrown away, and keeps its storage in memory.
  Object.defineProperty(globalThis, "caches", { value: undefined, configurable: true });
  const runtime: typeof api = await import(new URL("site/assets/webpack-lora.js", import.meta.url).href);
  await importChoices(kernels);
  model = await runtime.load("site/site.json", options);
  return { float16: model.device.float16, kernels: await exportChoices() };
}

export async function setAdapters(strengths: Record<string, api.Strength>): Promise<void> {
  await loaded().setAdapters(strengths);
}

/** Reference images come as base64 of their RGBA bytes. */
type Painting = Omit<api.GenerateOptions, "images"> & { images?: { width: number; rgba: string }[] };

export async function paint(call: Call<Painting>): Promise<void> {
  const bytesOf = (base64: string) => Uint8ClampedArray.from(atob(base64), (character) => character.charCodeAt(0));
  const images = call.options.images?.map(({ width, rgba }) => new ImageData(bytesOf(rgba), width));
  const reports: Promise<void>[] = [];
  const onStep = (step: number, steps: number) => reports.push(post({ kind: "step", step, steps }));
  const { data, width, height } = await loaded().generate({ ...probed(call), images, onStep });
  await Promise.all(reports);
  await post({ kind: "picture", width, height }, data);
}

export async function reply(call: Call<api.StreamOptions>): Promise<{ text: string; tokens: number[] }> {
  const tokens: number[] = [];
  let text = "";
  for await (const piece of loaded().stream({ ...probed(call), onToken: (id) => tokens.push(id) })) {
    text += piece;
    await post({ kind: "text" }, piece);
  }
  return { text, tokens };
}
