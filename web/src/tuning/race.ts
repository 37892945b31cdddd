// Checks variants of the kernels on a device, and times those that are right.
import type { Gpu } from "../gpu/gpu.ts";
import { batchLength, stopwatch } from "../gpu/timing.ts";
import type { Kernels } from "../gpu/tuning.ts";
import { type Shape, type Trial, withTrial } from "../ops/matmul/trial.ts";

const BATCH_MILLISECONDS = 8;
const ROUNDS = 3;
/** No round begins after this. */
const PATIENCE_MILLISECONDS = 400;
const LARGEST_ERROR = { float32: 1e-4, float16: 1e-2 };
/** Less is noise, or not worth float16's loss. */
const WORTHWHILE = 1.1;

export interface Timed {
  readonly kernels: Kernels;
  milliseconds: number;
}

export class Judge {
  private failure: unknown = new Error("This GPU gives wrong results for a simple product. Update its driver.");
  private batchMilliseconds: number | undefined;

  constructor(
    private readonly gpu: Gpu,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** The candidates that give the right result. */
  check(shape: Shape, candidates: readonly Kernels[]): Promise<Kernels[]> {
    return withTrial(this.gpu, shape, (trial) => this.rightOnes(trial, candidates));
  }

  /** The same, with their best times. */
  async race(shape: Shape, candidates: readonly Kernels[]): Promise<Timed[]> {
    this.batchMilliseconds ??= await batchLength(this.gpu, BATCH_MILLISECONDS);
    const { gpu, batchMilliseconds } = this;
    return withTrial(gpu, shape, async (trial) => {
      const entries = (await this.rightOnes(trial, candidates)).map((kernels) => ({
        kernels,
        milliseconds: Infinity,
        time: stopwatch(gpu, trial.run, batchMilliseconds),
      }));
      const deadline = performance.now() + PATIENCE_MILLISECONDS;
      // In turns, since a GPU's clock rises as it works.
      for (let round = 0; round < ROUNDS && performance.now() < deadline; round++) {
        for (const entry of entries) {
          this.use(entry.kernels);
          entry.milliseconds = Math.min(entry.milliseconds, await entry.time());
        }
      }
      return entries;
    });
  }

  /** An earlier candidate wins a close race. If none is left, this throws the reason. */
  winner(timed: readonly Timed[]): Kernels {
    if (timed.length === 0) throw this.failure;
    return timed.reduce((best, each) => (each.milliseconds * WORTHWHILE < best.milliseconds ? each : best)).kernels;
  }

  private async rightOnes(trial: Trial, candidates: readonly Kernels[]): Promise<Kernels[]> {
    const right: Kernels[] = [];
    for (const kernels of candidates) {
      this.use(kernels);
      try {
        if ((await trial.error()) < LARGEST_ERROR[kernels.float16 ? "float16" : "float32"]) right.push(kernels);
      } catch (error) {
        // A driver may refuse one variant and run the others.
        this.failure = error;
      }
    }
    return right;
  }

  private use(kernels: Kernels): void {
    this.signal?.throwIfAborted();
    this.gpu.tuning.kernels = kernels;
  }
}
