// Checks an op's variants on a device, and times those that are right.
import type { Gpu } from "../gpu/gpu.ts";
import { stopwatch } from "../gpu/timing.ts";
import { precisionOf } from "./precision.ts";
import { float32TwinOf, type Trial, type TrialSetup, type Tunable } from "./tunable.ts";

/** In a single round, one pause of the page could decide the race. */
const ROUNDS = { least: 2, most: 3 };
/** No more than the least are begun after this. */
const PATIENCE_MILLISECONDS = 400;
/** The trials' values are ones that int8 holds exactly. */
const LARGEST_ERROR = { float32: 1e-4, float16: 1e-2, int8: 1e-4 };
const LONG_ENOUGH_MILLISECONDS = 2;
/** A smaller gain is noise, or is not worth a narrower precision's loss. */
const WORTHWHILE_SPEEDUP = 1.1;

export interface Timed<V> {
  readonly variant: V;
  milliseconds: number;
  /** The floating-point operations of that call, where its trial counts them. */
  readonly work: number | undefined;
}

export class Race<V extends string> {
  private failure: unknown;

  constructor(
    readonly gpu: Gpu,
    private readonly op: Tunable<V>,
    /** How long a batch of calls must run for its time to mean something. */
    private readonly batchMilliseconds: number,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.failure = new Error(`This GPU gives wrong results in a simple test of ${op.name}. Update its driver.`);
  }

  /** The candidates that give the right result. */
  check(setup: TrialSetup, candidates: readonly V[]): Promise<V[]> {
    return this.withTrial(setup, (trial) => this.correctOnes(trial, candidates));
  }

  /** The same, with their best times. It stops early once all of those are known to be under `tooShort`. */
  private time(setup: TrialSetup, candidates: readonly V[], tooShort = 0): Promise<Timed<V>[]> {
    return this.withTrial(setup, async (trial) => {
      const entries = (await this.correctOnes(trial, candidates)).map((variant) => ({
        variant,
        milliseconds: Infinity,
        work: trial.work,
        time: stopwatch(this.gpu, trial.run, this.batchMilliseconds),
      }));
      const deadline = performance.now() + PATIENCE_MILLISECONDS;
      // They take turns, since a GPU's clock rises as it works.
      for (let round = 0; round < (performance.now() < deadline ? ROUNDS.most : ROUNDS.least); round++) {
        for (const entry of entries) {
          this.use(entry.variant);
          entry.milliseconds = Math.min(entry.milliseconds, await entry.time());
        }
        if (entries.every(({ milliseconds }) => milliseconds < tooShort)) break;
      }
      return entries;
    });
  }

  /**
   * The same, on the first of ever larger trials at which a call takes long enough to measure. A GPU needs the last to
   * be kept busy, and a slow device would take too long over it.
   */
  async timeAtSuitableSize(setups: readonly TrialSetup[], candidates: readonly V[]): Promise<Timed<V>[]> {
    let left = candidates;
    for (const setup of setups.slice(0, -1)) {
      const [first] = await this.time(setup, left.slice(0, 1), LONG_ENOUGH_MILLISECONDS);
      if (!first) left = left.slice(1);
      else if (first.milliseconds >= LONG_ENOUGH_MILLISECONDS) return this.time(setup, left);
    }
    return this.time(setups.at(-1) as TrialSetup, left);
  }

  /** A variant cannot do without those that it leaves some of its work to. */
  usable(timed: readonly Timed<V>[]): Timed<V>[] {
    const { op } = this;
    const isUsable = (variant: V): boolean =>
      timed.some((each) => each.variant === variant) &&
      [float32TwinOf(op, variant), op.fallback?.(variant) ?? variant].every(
        (other) => other === variant || isUsable(other),
      );
    return timed.filter(({ variant }) => isUsable(variant));
  }

  /** An earlier candidate wins a close race. If none is left, this throws the reason. */
  fastest(timed: readonly Timed<V>[]): V {
    const usable = this.usable(timed);
    if (usable.length === 0) throw this.failure;
    return usable.reduce((best, each) => (each.milliseconds * WORTHWHILE_SPEEDUP < best.milliseconds ? each : best))
      .variant;
  }

  /** The first candidate that gives the right result. The later ones are not compiled. */
  async firstCorrect(setup: TrialSetup, candidates: readonly V[]): Promise<V> {
    for (const variant of candidates) {
      if ((await this.check(setup, [variant])).length) return variant;
    }
    throw this.failure;
  }

  private async withTrial<T>(setup: TrialSetup, use: (trial: Trial) => Promise<T>): Promise<T> {
    const { gpu } = this;
    const buffers: GPUBuffer[] = [];
    try {
      return await gpu.scopeAsync(() => use(setup(gpu, (upload) => gpu.collectBuffers(buffers, upload))));
    } finally {
      gpu.destroyBuffers(buffers);
      gpu.releaseIdle();
      gpu.releaseReadBack();
    }
  }

  private async correctOnes(trial: Trial, candidates: readonly V[]): Promise<V[]> {
    const correct: V[] = [];
    for (const variant of candidates) {
      this.use(variant);
      try {
        if ((await trial.error()) < LARGEST_ERROR[precisionOf(variant)]) correct.push(variant);
      } catch (error) {
        // A driver may refuse one variant and run the others.
        this.failure = error;
      }
    }
    return correct;
  }

  private use(variant: V): void {
    this.signal?.throwIfAborted();
    this.gpu.tuning.variants = { ...this.gpu.tuning.variants, [this.op.name]: variant };
  }
}
