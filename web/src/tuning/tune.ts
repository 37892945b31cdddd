// Chooses each op's variant for a device by trying them on it.
import { openGpu } from "../gpu/device.ts";
import { watchThrottling } from "../gpu/firefox.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { isSubmissionWork } from "../gpu/submissions.ts";
import { batchLength } from "../gpu/timing.ts";
import type { Tuning } from "../gpu/tuning.ts";
import { sha256 } from "../support/checksums.ts";
import { isAllowed } from "./precision.ts";
import { Race } from "./race.ts";
import { type Choice, readChoice, storeChoice } from "./stored-choices.ts";
import type { Tunable } from "./tunable.ts";

/** Raise it to make every device choose again. */
const METHOD = 5;
const BATCH_MILLISECONDS = 8;
/** The trials need this much GPU memory. */
const MIN_BUDGET = 48 * 2 ** 20;

function candidatesOf({ tuning }: Gpu, op: Tunable): string[] {
  const refused = tuning.refused.filter((each) => each.op === op.name).map(({ variant }) => variant);
  return op
    .candidates(tuning.capabilities)
    .filter((variant) => isAllowed(variant, tuning) && !refused.includes(variant));
}

async function measure(gpu: Gpu, ops: readonly Tunable[], signal: AbortSignal | undefined): Promise<Choice> {
  const { tuning } = gpu;
  const { fewestTiles } = tuning;
  // Otherwise a small trial would run the small tiles, whichever variant was meant.
  tuning.fewestTiles = 0;
  const batchMilliseconds = await batchLength(gpu, BATCH_MILLISECONDS);
  for (const op of ops) {
    const variant = await op.choose(new Race(gpu, op, batchMilliseconds, signal), candidatesOf(gpu, op));
    tuning.variants = { ...tuning.variants, [op.name]: variant };
  }
  tuning.fewestTiles = fewestTiles;
  return { variants: tuning.variants, submissionWork: tuning.submissionWork };
}

/** A new browser may bring a new compiler, so its version is part of the key. */
function storageKey({ info, features }: GPUAdapter, ops: readonly Tunable[], { precision }: Tuning): Promise<string> {
  const device = [info.vendor, info.architecture, info.device, info.description, [...features].sort()];
  const facts = [device, globalThis.navigator?.userAgent, METHOD, precision, ops.map((op) => [op.name, op.definition])];
  return sha256(new TextEncoder().encode(JSON.stringify(facts)));
}

/** Storage may hold anything, so a choice counts only if the device can run all of it. */
async function usableChoice(gpu: Gpu, ops: readonly Tunable[], key: string): Promise<Choice | undefined> {
  const stored = await readChoice(key);
  const canRun = ops.every((op) => candidatesOf(gpu, op).includes(stored?.variants?.[op.name] ?? ""));
  return canRun && isSubmissionWork(stored?.submissionWork) ? stored : undefined;
}

/** Opens a device with the variants that suit it, unless `tuning` names some. The ops are tuned in their order. */
export async function openTunedGpu(
  adapter: GPUAdapter,
  ops: readonly Tunable[],
  tuning: Partial<Tuning> = {},
  signal?: AbortSignal,
): Promise<Gpu> {
  const gpu = await openGpu(adapter, tuning);
  if (tuning.variants) return gpu;
  try {
    const key = await storageKey(adapter, ops, gpu.tuning);
    const stored = await usableChoice(gpu, ops, key);
    if (stored) [gpu.tuning.variants, gpu.tuning.submissionWork] = [stored.variants, stored.submissionWork];
    else if (Math.min(gpu.tuning.memoryBudget, gpu.tuning.partBytes) >= MIN_BUDGET) {
      const wasThrottled = watchThrottling();
      const choice = await measure(gpu, ops, signal);
      // Its kernels are right all the same, but may not be the fastest.
      if (!wasThrottled()) await storeChoice(key, choice);
    }
    gpu.tuning.submissionWork = tuning.submissionWork ?? gpu.tuning.submissionWork;
    return gpu;
  } catch (error) {
    gpu.destroy();
    throw error;
  }
}
