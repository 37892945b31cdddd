// Puts a model on the GPU again after a failure that other settings can avoid, and repeats the work that failed.
import { GpuError, KernelRefused, OutOfMemory, OverBudget, Overflow } from "../gpu/errors.ts";
import type { Tuning } from "../gpu/tuning.ts";
import { unlessAborted } from "../support/abort.ts";
import { NoRoomInStorage } from "../weights/reader.ts";

/** Of what was held when memory ran out. */
const NEXT_BUDGET_SHARE = 0.7;
/** Enough to come down to a quarter of the memory, or to pass over every tiled matmul. */
const MAX_RECOVERIES = { memory: 4, kernels: 8 };

interface Engine {
  readonly queue: { dispose(): void };
}

type Open<E> = (tuning: Partial<Tuning>, previous: E | undefined) => Promise<E>;

const NO_ROOM_ANYWHERE =
  "The GPU ran out of memory, and the browser's storage has no room for the weights that do not fit. " +
  "Close other tabs, free some disk space, or leave any private window.";

export class Recovery<E extends Engine> {
  private current: E | undefined;
  private reopening: Promise<void> | undefined;
  private stepsDown = 0;
  /** The message of the failure that last lowered the budget. */
  private outOfMemory: string | undefined;
  private disposed = false;

  constructor(
    private readonly open: Open<E>,
    private tuning: Partial<Tuning>,
  ) {}

  get engine(): E {
    if (!this.current) throw new Error("The model has not been loaded.");
    return this.current;
  }

  async start(): Promise<void> {
    for (;;) {
      try {
        this.current = await this.open(this.tuning, this.current);
        if (this.disposed) this.dispose();
        return;
      } catch (error) {
        if (this.disposed || !this.adjustTo(error)) throw this.trueCause(error);
      }
    }
  }

  async run<T>(work: (engine: E) => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (;;) {
      if (this.reopening) await unlessAborted(signal, this.reopening);
      const { engine } = this;
      try {
        return await work(engine);
      } catch (error) {
        this.recover(engine, error);
      }
    }
  }

  /** The same for work that yields. `work` must go on from what it has already yielded. */
  async *stream<T>(
    work: (engine: E) => AsyncGenerator<T, void, undefined>,
    signal?: AbortSignal,
  ): AsyncGenerator<T, void, undefined> {
    for (;;) {
      if (this.reopening) await unlessAborted(signal, this.reopening);
      const { engine } = this;
      try {
        return yield* work(engine);
      } catch (error) {
        this.recover(engine, error);
      }
    }
  }

  dispose(): void {
    this.disposed = true;
    this.current?.queue.dispose();
  }

  /** Throws unless the work is worth repeating, once any reopening has ended. */
  private recover(failed: E, error: unknown): void {
    // Other work has already met the failure, and this was cut short by the recovery.
    if (!this.disposed && (this.reopening || failed !== this.current)) return;
    if (this.disposed || !this.adjustTo(error)) throw this.trueCause(error);
    failed.queue.dispose();
    // If this fails, every later call is given the first failure, which says to load the model again.
    this.reopening = this.start().then(
      () => {
        this.reopening = undefined;
      },
      () => Promise.reject(error),
    );
  }

  /** After a step down the budget is no longer the caller's, so advice to raise it would mislead. */
  private trueCause(error: unknown): unknown {
    if (!this.outOfMemory) return error;
    if (error instanceof NoRoomInStorage) return new GpuError(NO_ROOM_ANYWHERE);
    return error instanceof OverBudget ? new GpuError(this.outOfMemory) : error;
  }

  /** Says whether the error leaves anything else to try. */
  private adjustTo(error: unknown): boolean {
    const { refused = [], variants } = this.tuning;
    if (error instanceof OutOfMemory && this.stepsDown++ < MAX_RECOVERIES.memory) {
      this.outOfMemory = error.message;
      this.tuning = { ...this.tuning, memoryBudget: Math.floor(NEXT_BUDGET_SHARE * error.peakBytes) };
      return true;
    }
    if (error instanceof KernelRefused && error.choice && !variants && refused.length < MAX_RECOVERIES.kernels) {
      this.tuning = { ...this.tuning, refused: [...refused, error.choice] };
      return true;
    }
    if (error instanceof Overflow && error.inFloat16) {
      this.tuning = { ...this.tuning, precision: "float32" };
      return true;
    }
    return false;
  }
}
