// Times a site's whole job, for `webpack-lora bench SITE` and for the page that does the same.
import type { LoadOptions, Model } from "../api.ts";
import { findAdapter } from "../gpu/adapter.ts";
import { openGpu } from "../gpu/device.ts";
import type { Tuning, Variants } from "../gpu/tuning.ts";
import { load } from "../runtime/load.ts";
import { TASKS } from "../tasks/registry.ts";
import { fetchSite } from "../weights/site.ts";
import { measurePeaks } from "./peaks.ts";
import { TimestampProfiler } from "./profiler.ts";

export interface SiteRequest extends LoadOptions {
  /** The URL of its site.json. */
  readonly site: string;
  readonly profile: boolean;
  readonly tuning?: Partial<Tuning>;
  onStage?(stage: string): void;
}

type Loaded = Model & { variants(): Variants };

async function withModel<T>(request: SiteRequest, use: (model: Loaded) => Promise<T>): Promise<T> {
  const model = await load(request.site, request);
  return use(model as Loaded).finally(model.dispose);
}

/** A pass for each dispatch slows the job, so this is a run of its own. */
async function profileOf(request: SiteRequest, variants: Variants, software: boolean) {
  request.onStage?.("Measuring the GPU's peaks");
  const gpu = await openGpu(await findAdapter(), { variants });
  const peaks = await measurePeaks(gpu, software).finally(() => gpu.destroy());
  request.onStage?.("Timing each kernel");
  const profiler = new TimestampProfiler();
  const tuning = { ...request.tuning, variants, profiler };
  return withModel({ ...request, onProgress: undefined, tuning }, async (model) => {
    await TASKS[model.pipeline].measure(model, () => profiler.start());
    return { peaks, profile: await profiler.finish(peaks) };
  });
}

export async function measureSite(request: SiteRequest) {
  if (request.profile && !(await findAdapter()).features.has("timestamp-query")) {
    throw new Error("This GPU has no timestamp queries, so its kernels cannot be timed. Leave out the profile.");
  }
  const { base } = await fetchSite(new URL(request.site, globalThis.location?.href));
  request.onStage?.("Loading");
  const began = performance.now();
  const timed = await withModel(request, async (model) => {
    const seconds_to_load = (performance.now() - began) / 1000;
    request.onStage?.("Running");
    const figures = { seconds_to_load, ...(await TASKS[model.pipeline].measure(model, () => {})) };
    const adapters = model.adapters.filter(({ strength }) => strength !== 0).map(({ name }) => name);
    const { name, software, precision } = model.device;
    const site = { pipeline: model.pipeline, base: base.name, adapters };
    return { device: { name, software, precision }, variants: model.variants(), site, figures };
  });
  return { ...timed, ...(request.profile ? await profileOf(request, timed.variants, timed.device.software) : {}) };
}
