import type { LoadOptions, Model } from "../api.ts";
import { type DecoderConfig, languageModel } from "../families/llama.ts";
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import type { Tuning } from "../gpu/tuning.ts";
import { Tokenizer } from "../model/tokenizer.ts";
import { Weights } from "../model/weights.ts";
import { usesFloat16 } from "../ops/matmul/variants.ts";
import { TUNABLE_OPS } from "../ops/tunables.ts";
import { keptAdapters } from "../own/store.ts";
import { wholeNumber } from "../support/arguments.ts";
import { Chat } from "../tasks/chat/chat.ts";
import { type KleinConfig, klein, TextToImage } from "../tasks/text-to-image/text-to-image.ts";
import { openTunedGpu } from "../tuning/tune.ts";
import { countBytes } from "../weights/download.ts";
import { Folder, tokenizerFolder } from "../weights/folder.ts";
import { FORMATS } from "../weights/manifest.ts";
import { fetchSite } from "../weights/site.ts";
import { AdapterSet } from "./adapter-set.ts";
import { OwnAdapters } from "./own-adapters.ts";
import { JobQueue } from "./queue.ts";

/** `tuning` is not public: it lets tests choose the kernels and shrink the limits. */
export async function load(
  address: string | URL,
  options: LoadOptions & { tuning?: Partial<Tuning> } = {},
): Promise<Model> {
  const { signal } = options;
  const budget =
    options.gpuMemory === undefined
      ? {}
      : { memoryBudget: wholeNumber("gpuMemory", options.gpuMemory, { least: 2 ** 17 }) };
  const url = new URL(address, globalThis.location?.href);
  const adapter = await findAdapter(options.gpu as GPU | undefined);
  const site = await fetchSite(url, signal);
  const base = await Folder.open(url, site.base, FORMATS.base, signal);
  const vocabulary = await tokenizerFolder(url, site, base, signal);
  const kept = await keptAdapters(
    url,
    site.adapters.map(({ name }) => name),
  );
  const enabled = site.adapters.filter((record) => record.enabled && record.strength !== 0);
  const shards = [site.base, ...enabled].map((record) => record.shard_bytes);
  const transfer = countBytes([...Tokenizer.sizes(vocabulary), ...shards], options);
  const tokenizer = await Tokenizer.fetch(vocabulary, transfer);

  const gpu = await openTunedGpu(adapter, TUNABLE_OPS, { ...budget, ...options.tuning }, signal);
  const weights = new Weights(gpu, base);
  const queue = new JobQueue(gpu, weights);
  const adapters = new AdapterSet(queue, weights.layers);
  for (const record of site.adapters) {
    adapters.list({
      ...record,
      bytes: record.shard_bytes,
      open: (signal) => Folder.open(url, record, FORMATS.adapter, signal),
    });
  }
  const own = new OwnAdapters(url, site, adapters, kept);
  const config = base.manifest.model;
  try {
    const pipeline =
      site.pipeline === "chat"
        ? new Chat(queue, languageModel(weights, config as DecoderConfig), tokenizer, site.settings)
        : new TextToImage(queue, klein(weights, config as KleinConfig), tokenizer, site.settings, () => adapters.steps);
    await weights.prepare(transfer);
    await adapters.set(Object.fromEntries(enabled.map(({ name, strength }) => [name, strength])), options, transfer);

    return {
      pipeline: site.pipeline,
      device: { ...describeAdapter(adapter), float16: usesFloat16(gpu) },
      get adapters() {
        return adapters.info;
      },
      setAdapters: (strengths, options = {}) => adapters.set(strengths, options),
      addAdapter: (files, options = {}) => own.add(files, options),
      removeAdapter: (name) => own.remove(name),
      exportAdapter: (name) => own.export(name),
      async generate(options) {
        if (pipeline instanceof Chat) throw new Error("This is a language model. Call stream, not generate.");
        return pipeline.generate(options);
      },
      async *stream(options) {
        if (pipeline instanceof TextToImage) throw new Error("This model paints pictures. Call generate, not stream.");
        yield* pipeline.stream(options);
      },
      dispose: () => queue.dispose(),
    };
  } catch (error) {
    queue.dispose();
    throw error;
  }
}
