// Runs the real models on a device that only counts, with blank weights, so that a model of any size takes seconds.

import { openGpu } from "../src/gpu/device.ts";
import { blankBytes, countingAdapter } from "./counting-adapter.ts";
import { type Described, madeUpModel } from "./made-up-model.ts";

interface Job extends Described {
  readonly budget: number;
  /** A picture's side, or a prompt's tokens. */
  readonly size: number;
  readonly references: number;
  /** Makes it training, of these layers or of the usual ones. */
  readonly trained?: "all-linear" | "usual";
}

const STEPS = 3;

/** In bytes: the most held at once, the largest buffer, and the weights read for the last step or token. */
export async function plan(job: Job): Promise<{ peak: number; largest: number; streamed: number }> {
  const { counts, adapter } = countingAdapter();
  let read = 0;
  const marks: number[] = [];
  const mark = () => marks.push(read);
  const gpu = await openGpu(adapter, { memoryBudget: job.budget });
  const { method, train, useAdapter } = await madeUpModel(gpu, job, job.size, ({ bytes }) => {
    read += bytes;
    return blankBytes(bytes);
  });
  useAdapter(!job.trained);
  const works = {
    async "text-to-image"() {
      const size = { width: job.size, height: job.size };
      const images = new Array(job.references).fill({ ...size, data: new Uint8ClampedArray(4 * job.size ** 2) });
      await method("generate")({ prompt: "", ...size, steps: STEPS, images, onStep: mark });
    },
    async chat() {
      for await (const _ of method("stream")({ prompt: "", maxNewTokens: STEPS, onToken: mark }));
    },
  };
  const targets = job.trained === "usual" ? undefined : job.trained;
  await (job.trained ? train({ steps: STEPS, targets, side: job.size }, mark) : works[job.pipeline]());
  return { peak: counts.peak, largest: counts.largest, streamed: (marks.at(-1) ?? 0) - (marks.at(-2) ?? 0) };
}
