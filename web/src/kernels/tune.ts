// Chooses the kernels for a device by trying them on it.
import { openGpu } from "../gpu/device.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { recall, remember } from "../gpu/remembered.ts";
import { stopwatch } from "../gpu/timing.ts";
import { type Kernels, PLAINEST, type Tuning } from "../gpu/tuning.ts";
import { sha256 } from "../weights/checks.ts";
import { DEFINITION } from "./matmul-variants.ts";
import { type Shape, type Trial, withTrial } from "./trial.ts";

const VECTOR: Shape = [1, 512, 1024];
/** A GPU needs the last to be kept busy, and a slow device would take too long over it. */
const MATRICES: readonly Shape[] = [
  [64, 128, 512],
  [256, 512, 1024],
  [1024, 2048, 1024],
];
const LONG_ENOUGH_MILLISECONDS = 2;
const BATCH_MILLISECONDS = 8;
const ROUNDS = 3;
const LARGEST_ERROR = { float32: 1e-4, float16: 1e-2 };
/** Less is noise, or not worth float16's loss. */
const WORTHWHILE = 1.1;
/** What the trials need. */
const LEAST_BUDGET = 48 * 2 ** 20;

interface Timed {
  readonly kernels: Kernels;
  milliseconds: number;
}

/** The candidates that give the right result, with their best times. */
async function race(gpu: Gpu, trial: Trial, candidates: readonly Kernels[]): Promise<Timed[]> {
  const right: Timed[] = [];
  let failure: unknown = new Error("This GPU gives wrong results for a simple product. Update its driver.");
  const watches = new Map<Timed, () => Promise<number>>();
  for (const kernels of candidates) {
    gpu.tuning.kernels = kernels;
    try {
      if (!((await trial.error()) < LARGEST_ERROR[kernels.float16 ? "float16" : "float32"])) continue;
    } catch (error) {
      // A driver may refuse one variant and run the others.
      failure = error;
      continue;
    }
    const entry = { kernels, milliseconds: Infinity };
    right.push(entry);
    watches.set(entry, await stopwatch(gpu, trial.run, BATCH_MILLISECONDS));
  }
  if (right.length === 0) throw failure;
  // In turns, since a GPU's clock rises as it works.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [entry, time] of watches) {
      gpu.tuning.kernels = entry.kernels;
      entry.milliseconds = Math.min(entry.milliseconds, await time());
    }
  }
  return right;
}

/** An earlier candidate wins a close race. */
const winner = (timed: readonly Timed[]): Timed =>
  timed.reduce((best, each) => (each.milliseconds * WORTHWHILE < best.milliseconds ? each : best));

async function raceOn(gpu: Gpu, shape: Shape, candidates: readonly Kernels[]): Promise<Timed> {
  return winner(await withTrial(gpu, shape, (trial) => race(gpu, trial, candidates)));
}

async function measure(gpu: Gpu, signal: AbortSignal | undefined): Promise<Kernels> {
  const { features } = gpu.device;
  const ifThere = <T>(feature: string, ...items: T[]): T[] => (features.has(feature) ? items : []);
  // On a fast GPU all may take only as long as the host needs to issue them, so "solo" must not win a tie.
  const teams = ["workgroups", ...ifThere("subgroups", "subgroups" as const), "solo"] as const;
  const { kernels: chosen } = await raceOn(
    gpu,
    VECTOR,
    teams.map((teams) => ({ ...PLAINEST, teams })),
  );

  // Where barriers lost that race, tiles in workgroup memory are not worth compiling.
  const variants = (float16: boolean, ...names: Kernels["matmul"][]) =>
    names.map((matmul) => ({ ...chosen, matmul, float16 }));
  const candidates =
    chosen.teams === "solo"
      ? variants(false, "registers", ...ifThere("subgroups", "quads" as const))
      : [
          ...variants(false, "tiles-32", "tiles-64", "tiles-128"),
          ...ifThere("shader-f16", ...variants(true, "tiles-64", "tiles-128")),
        ];
  let best = chosen;
  for (const shape of MATRICES) {
    signal?.throwIfAborted();
    const { kernels, milliseconds } = await raceOn(gpu, shape, candidates);
    best = kernels;
    if (milliseconds >= LONG_ENOUGH_MILLISECONDS) break;
  }
  return best;
}

/** A new browser may bring a new compiler. */
function keyOf({ info, features }: GPUAdapter): Promise<string> {
  const device = [info.vendor, info.architecture, info.device, info.description, [...features].sort()];
  return sha256(new TextEncoder().encode(JSON.stringify([device, globalThis.navigator?.userAgent, DEFINITION])));
}

/** Opens a device with the kernels that suit it, unless `tuning` names some. */
export async function openTunedGpu(adapter: GPUAdapter, tuning: Partial<Tuning> = {}, signal?: AbortSignal) {
  const gpu = await openGpu(adapter, tuning);
  if (tuning.kernels) return gpu;
  try {
    const key = await keyOf(adapter);
    let kernels = await recall(key);
    if (!kernels && Math.min(gpu.tuning.memoryBudget, gpu.tuning.partBytes) >= LEAST_BUDGET) {
      const { fewestTiles } = gpu.tuning;
      gpu.tuning.fewestTiles = 0;
      kernels = await measure(gpu, signal);
      gpu.tuning.fewestTiles = fewestTiles;
      await remember(key, kernels);
    }
    gpu.tuning.kernels = kernels ?? PLAINEST;
    return gpu;
  } catch (error) {
    gpu.destroy();
    throw error;
  }
}
