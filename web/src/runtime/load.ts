import type { LoadOptions, Model } from "../api.ts";
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import type { Tuning } from "../gpu/tuning.ts";
import { Tokenizer } from "../model/tokenizer.ts";
import { usesFloat16 } from "../ops/matmul/variants.ts";
import { TUNABLE_OPS } from "../ops/tunables.ts";
import { keptAdapters } from "../own/store.ts";
import { wholeNumber } from "../support/arguments.ts";
import { openTunedGpu } from "../tuning/tune.ts";
import { countBytes } from "../weights/download.ts";
import { Folder, tokenizerFolder } from "../weights/folder.ts";
import { FORMATS } from "../weights/manifest.ts";
import { fetchSite } from "../weights/site.ts";
import { architectureOf } from "./architecture.ts";
import { OwnAdapters } from "./own-adapters.ts";

/** `tuning` is not public: it lets tests choose the variants and shrink the limits. */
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
  const architecture = architectureOf(site, base);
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
  try {
    const { weights, queue, adapters, method } = architecture.assemble(gpu, tokenizer);
    for (const record of site.adapters) {
      adapters.list({
        ...record,
        bytes: record.shard_bytes,
        open: (signal) => Folder.open(url, record, FORMATS.adapter, signal),
      });
    }
    const own = new OwnAdapters(url, site, adapters, kept);
    await weights.prepare(transfer);
    await adapters.set(Object.fromEntries(enabled.map(({ name, strength }) => [name, strength])), options, transfer);

    return {
      pipeline: site.pipeline as Model["pipeline"],
      device: { ...describeAdapter(adapter), float16: usesFloat16(gpu) },
      get adapters() {
        return adapters.info;
      },
      setAdapters: (strengths, options = {}) => adapters.set(strengths, options),
      addAdapter: (files, options = {}) => own.add(files, options),
      removeAdapter: (name) => own.remove(name),
      exportAdapter: (name) => own.export(name),
      generate: async (options) => method("generate")(options),
      async *stream(options) {
        yield* method("stream")(options);
      },
      dispose: () => queue.dispose(),
    };
  } catch (error) {
    gpu.destroy();
    throw error;
  }
}
