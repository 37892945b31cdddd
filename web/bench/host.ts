// Times the runtime's own JavaScript, on a device that does nothing. No GPU can make a job faster than this.

import { SAMPLE_RATE } from "../src/audio/recording.ts";
import { openGpu } from "../src/gpu/device.ts";
import { blankBytes, countingAdapter } from "./counting-adapter.ts";
import { type Described, madeUpModel } from "./made-up-model.ts";

const ON_A_GPU = { reduction: "workgroup", matmul: "tiles-64", attention: "tiles-32", convolution: "patches" };
const PROMPT_TOKENS = 64;
const PICTURE = { prompt: "", width: 512, height: 512, steps: 4 };
const MAX_NEW_TOKENS = 256;
const AUDIO = Float32Array.from({ length: 30 * SAMPLE_RATE }, (_, i) => Math.sin(i / 5) * Math.sin(i / 1500) ** 2);

/** Each calls `mark` after every step or token. */
const JOBS = {
  "text-to-image": (method, mark) => method("generate")({ ...PICTURE, onStep: mark }),
  async chat(method, mark) {
    for await (const _ of method("stream")({ prompt: "", maxNewTokens: MAX_NEW_TOKENS, onToken: mark }));
  },
  "speech-to-text": (method, mark) =>
    method("transcribe")({ audio: AUDIO, maxNewTokens: MAX_NEW_TOKENS, measuring: { onToken: mark } }),
};

async function timed<T>(work: () => T): Promise<[Awaited<T>, number]> {
  const began = performance.now();
  return [await work(), performance.now() - began];
}

/** In milliseconds. `first` runs to the first token or the end of the first step, and `later` is one of the others. */
export async function hostTimes(described: Described) {
  const { counts, adapter } = countingAdapter();
  const gpu = await openGpu(adapter, { variants: ON_A_GPU, memoryBudget: 2 ** 36 });
  const [{ method, useAdapter }, load] = await timed(() =>
    madeUpModel(gpu, described, PROMPT_TOKENS, ({ bytes }) => blankBytes(bytes)),
  );
  const job = JOBS[described.pipeline];
  await job(method, () => {});
  const [, swap] = await timed(() => useAdapter(true));
  const [began, marks] = [performance.now(), []];
  await job(method, () => marks.push({ time: performance.now(), dispatches: counts.dispatches }));
  const each = (key: string) => (marks.at(-1)[key] - marks[0][key]) / (marks.length - 1);
  return { load, swap, first: marks[0].time - began, later: each("time"), dispatches: each("dispatches") };
}
