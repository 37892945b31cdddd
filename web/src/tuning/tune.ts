// Chooses the kernels for a device by trying them on it.
import { openGpu } from "../gpu/device.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { type Kernels, PLAINEST, type Tuning } from "../gpu/tuning.ts";
import type { Shape } from "../ops/matmul/trial.ts";
import { DEFINITION } from "../ops/matmul/variants.ts";
import { sha256 } from "../support/checksums.ts";
import { Judge, type Timed } from "./race.ts";
import { recall, remember } from "./stored-choices.ts";

/** Raise it to make every device choose again. */
const METHOD = 1;
const VECTOR: Shape = [1, 512, 1024];
/** Every variant has whole tiles and partial ones here. */
const UNEVEN: Shape = [131, 133, 68];
const SMALLER: readonly Shape[] = [
  [64, 128, 512],
  [256, 512, 1024],
];
/** A GPU needs this to be kept busy, and a slow device would take too long over it. */
const LARGEST: Shape = [1024, 2048, 1024];
const LONG_ENOUGH_MILLISECONDS = 2;
/** What the trials need. */
const LEAST_BUDGET = 48 * 2 ** 20;

type Matmul = Pick<Kernels, "matmul" | "float16">;

/** What a device can run. The earlier wins a close race. */
function candidatesFor({ device }: Gpu) {
  const ifThere = <T>(feature: string, ...items: T[]): T[] => (device.features.has(feature) ? items : []);
  const matmuls = (float16: boolean, ...names: Kernels["matmul"][]) => names.map((matmul) => ({ matmul, float16 }));
  return {
    // On a fast GPU all may take only as long as the host needs to issue them, so "single-thread" must not win a tie.
    teams: ["workgroup", ...ifThere("subgroups", "subgroups" as const), "single-thread"] as const,
    inRegisters: matmuls(false, ...ifThere("subgroups", "subgroup-shuffle" as const), "registers"),
    tiled: [
      ...matmuls(false, "tiles-32", "tiles-64", "tiles-128"),
      ...ifThere("shader-f16", ...matmuls(true, "tiles-64", "tiles-128")),
    ],
  };
}

async function raceMatmuls(judge: Judge, teams: Kernels["teams"], matmuls: readonly Matmul[]): Promise<Timed[]> {
  const candidates = matmuls.map((matmul) => ({ teams, ...matmul }));
  let right = await judge.check(UNEVEN, candidates);
  for (const shape of SMALLER) {
    const [first] = await judge.race(shape, right.slice(0, 1));
    if (!first) right = right.slice(1);
    else if (first.milliseconds >= LONG_ENOUGH_MILLISECONDS) return judge.race(shape, right);
  }
  return judge.race(LARGEST, right);
}

async function measure(gpu: Gpu, signal: AbortSignal | undefined): Promise<Kernels> {
  const [judge, candidates] = [new Judge(gpu, signal), candidatesFor(gpu)];
  const vectors = candidates.teams.map((teams) => ({ ...PLAINEST, teams }));
  const { teams } = judge.winner(await judge.race(VECTOR, vectors));
  // Where barriers lost that race, tiles in workgroup memory are not worth compiling.
  const tiled = teams === "single-thread" ? [] : await raceMatmuls(judge, teams, candidates.tiled);
  // The larger tiles leave small products to the smallest, and so cannot do without it.
  const usable = tiled.some(({ kernels }) => kernels.matmul === "tiles-32");
  return judge.winner(usable ? tiled : await raceMatmuls(judge, teams, candidates.inRegisters));
}

/** A new browser may bring a new compiler. */
function keyOf({ info, features }: GPUAdapter): Promise<string> {
  const device = [info.vendor, info.architecture, info.device, info.description, [...features].sort()];
  const definition = [device, globalThis.navigator?.userAgent, METHOD, DEFINITION];
  return sha256(new TextEncoder().encode(JSON.stringify(definition)));
}

/** Storage may hold anything. */
async function recallUsable(gpu: Gpu, key: string): Promise<Kernels | undefined> {
  const [kept, { teams, inRegisters, tiled }] = [await recall(key), candidatesFor(gpu)];
  const same = ({ matmul, float16 }: Matmul) => matmul === kept?.matmul && float16 === kept.float16;
  return kept && teams.includes(kept.teams) && [...inRegisters, ...tiled].some(same) ? kept : undefined;
}

/** Opens a device with the kernels that suit it, unless `tuning` names some. */
export async function openTunedGpu(adapter: GPUAdapter, tuning: Partial<Tuning> = {}, signal?: AbortSignal) {
  const gpu = await openGpu(adapter, tuning);
  if (tuning.kernels) return gpu;
  try {
    const key = await keyOf(adapter);
    let kernels = await recallUsable(gpu, key);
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
