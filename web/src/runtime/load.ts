import type { LoadOptions, Model, Precision } from "../api.ts";
import { describeAdapter, findAdapter } from "../gpu/adapter.ts";
import { LEAST_BUDGET } from "../gpu/memory.ts";
import type { Tuning } from "../gpu/tuning.ts";
import { Tokenizer } from "../model/tokenizer.ts";
import { keptAdapters } from "../own/store.ts";
import { oneOf, wholeNumber } from "../support/arguments.ts";
import { importBeside } from "../support/import-script.ts";
import { DEFAULT_PRECISION, PRECISIONS, precisionsInUse, usesFloat16 } from "../tuning/precision.ts";
import { openTunedGpu } from "../tuning/tune.ts";
import { countBytes } from "../weights/download.ts";
import { Folder, tokenizerFolder } from "../weights/folder.ts";
import { holdFiles, makeRoomFor, removeUnusedFiles } from "../weights/housekeeping.ts";
import { FORMATS } from "../weights/manifest.ts";
import { bytesOf, shardsOf } from "../weights/on-demand.ts";
import { EntryReader } from "../weights/reader.ts";
import { fetchSite, noteLoaded, type Site } from "../weights/site.ts";
import { architectureOf, type Engine } from "./architecture.ts";
import { chatOver } from "./completions.ts";
import { OwnAdapters } from "./own-adapters.ts";
import { Recovery } from "./recovery.ts";
import type * as Trainer from "./trainer.ts";

/** These are not public. */
interface PrivateOptions {
  /** Lets tests choose the variants and shrink the limits. */
  readonly tuning?: Partial<Tuning>;
  /** The site.json that a page has found to be its own. A second request could bring another version. */
  readonly fetchedSite?: Site;
}

export async function load(address: string | URL, options: LoadOptions & PrivateOptions = {}): Promise<Model> {
  const { signal } = options;
  const budget =
    options.gpuMemory === undefined
      ? {}
      : { memoryBudget: wholeNumber("gpuMemory", options.gpuMemory, { least: LEAST_BUDGET }) };
  const url = new URL(address, globalThis.location?.href);
  const findGpu = () => findAdapter(options.gpu as GPU | undefined);
  const device = describeAdapter(await findGpu());
  const site = options.fetchedSite ?? (await fetchSite(url, signal));
  const packed = await Folder.open(url, site.base, FORMATS.base, signal);
  const base = options.whole ? packed.whole() : packed;
  const architecture = architectureOf(site, base);
  const precision = oneOf("precision", options.precision ?? site.precision ?? DEFAULT_PRECISION, PRECISIONS);
  const vocabulary = await tokenizerFolder(url, site, base, signal);
  const kept = await keptAdapters(
    url,
    site.adapters.map(({ name }) => name),
  );
  const enabled = site.adapters.filter((record) => record.enabled && record.strength !== 0);
  const shards = [bytesOf(shardsOf(base.manifest)), ...enabled.map((record) => record.shard_bytes)];
  const { tokenizer_adapters: owners } = site;
  const transfer = countBytes(
    [...Tokenizer.sizes(vocabulary), ...(owners ? Tokenizer.sizes(base) : []), ...shards],
    options,
  );
  const tokenizer = await Tokenizer.fetch(vocabulary, transfer);
  if (owners) {
    const own = await Tokenizer.fetch(base, transfer, tokenizer.config.chat_template);
    tokenizer.fallBackTo(own, () => !owners.some((name) => model.engine.adapters.isOn(name)));
  }
  await makeRoomFor(base.manifest, enabled);

  let attempts = 0;
  async function open(tuning: Partial<Tuning>, previous: Engine | undefined): Promise<Engine> {
    // A later attempt reads the same files again, which is no progress. After loading, the signal no longer applies.
    const reading = attempts++ === 0 ? transfer : { signal: previous ? undefined : signal };
    // An adapter gives one device only.
    const tuned = openTunedGpu(await findGpu(), architecture.tunedOps, tuning, reading.signal);
    // On a first visit the kernels are compiled and raced while the weights download.
    const entries = new EntryReader(base, reading);
    await entries.fetchWhile(tuned);
    const gpu = await tuned;
    try {
      const engine = architecture.assemble(gpu, tokenizer);
      await engine.weights.prepare(entries);
      if (previous) await engine.adapters.takeOver(previous.adapters);
      else {
        for (const record of site.adapters) {
          const open = (signal?: AbortSignal) => Folder.open(url, record, FORMATS.adapter, signal);
          engine.adapters.list({ ...record, bytes: record.shard_bytes, open });
        }
        const strengths = Object.fromEntries(enabled.map(({ name, strength }) => [name, strength]));
        await engine.adapters.set(strengths, options, reading);
      }
      return engine;
    } catch (error) {
      gpu.destroy();
      throw error;
    }
  }

  const model = new Recovery(open, { ...budget, precision, ...options.tuning });
  await model.start();
  const own = new OwnAdapters(url, site, base, model, kept);
  const release = await holdFiles(site);
  await noteLoaded(url, site);
  await removeUnusedFiles();

  return {
    pipeline: site.pipeline as Model["pipeline"],
    get device() {
      const { tuning } = model.engine.queue.gpu;
      return { ...device, float16: usesFloat16(tuning), precision: precisionsInUse(tuning).at(-1) as Precision };
    },
    // It is not public, and is for `bench`.
    ...{ variants: () => model.engine.queue.gpu.tuning.variants },
    get adapters() {
      return model.engine.adapters.info;
    },
    setAdapters: (strengths, options = {}) =>
      model.run(({ adapters }) => adapters.set(strengths, options), options?.signal),
    addAdapter: (files, options = {}) => own.add(files, options),
    removeAdapter: (name) => own.remove(name),
    exportAdapter: (name) => own.export(name),
    generate: (options) => model.run(async ({ method }) => method("generate")(options), options?.signal),
    stream(options) {
      const resumable = { ...options, reply: [] };
      return model.stream(({ method }) => method("stream")(resumable), resumable.signal);
    },
    chat: chatOver((request, options) => {
      const resumable = { ...options, work: {} };
      return model.stream(({ method }) => method("chat.completions.create")(request, resumable), resumable.signal);
    }),
    transcribe(options) {
      const tidying: (() => void)[] = [];
      const resumable = { ...options, work: { onEnd: (tidy: () => void) => tidying.push(tidy) } };
      return model
        .run(async ({ method }) => method("transcribe")(resumable), resumable.signal)
        .finally(() => {
          for (const tidy of tidying) tidy();
        });
    },
    async train(options) {
      if (!site.trainer)
        throw new Error("This site cannot train. Its model has no training, or it was built with --no-train.");
      const trainer = await importBeside<typeof Trainer>("train/trainer.js", options?.signal);
      return trainer.train({ url, site, base, vocabulary, model, own }, options);
    },
    dispose() {
      model.dispose();
      release();
    },
  };
}
