import type { Gpu } from "../gpu/gpu.ts";
import { ForwardContext, type JobOptions } from "../model/context.ts";
import type { Weights } from "../model/weights.ts";
import { hasLargeTiles } from "../ops/matmul/variants.ts";
import type { JobRunner } from "../tasks/task.ts";

/** Gives the GPU to one job at a time. */
export class JobQueue implements JobRunner {
  private last: Promise<unknown> = Promise.resolve();
  private unfinished = 0;
  disposed = false;

  constructor(
    readonly gpu: Gpu,
    private readonly weights: Weights,
  ) {}

  run<T>({ signal, probe, onProgress }: JobOptions, job: (context: ForwardContext) => Promise<T>): Promise<T> {
    const { gpu } = this;
    const context = new ForwardContext(gpu, { signal, probe, onProgress });
    const result = this.last.then(async () => {
      this.checkAlive();
      signal?.throwIfAborted();
      const usual = { ...gpu.tuning };
      if (probe) {
        gpu.tuning.fewestTiles = probe.smallTiles ? Infinity : 0;
        gpu.tuning.precision = probe.int8 ? "int8" : probe.float16 ? "float16" : "float32";
      }
      try {
        if (hasLargeTiles(gpu)) await probe?.onLargeTiles?.();
        return await gpu.scopeAsync(() => job(context));
      } finally {
        Object.assign(gpu.tuning, usual);
        this.weights.release();
        this.checkAlive();
      }
    });
    this.unfinished++;
    const ended = result.finally(() => this.unfinished--);
    this.last = ended.catch(() => {});
    return ended;
  }

  afterwards(tidy: () => void): void {
    if (this.unfinished) this.last = this.last.then(tidy);
    else tidy();
  }

  dispose(): void {
    this.disposed = true;
    this.gpu.destroy();
  }

  private checkAlive(): void {
    if (this.disposed) throw new Error("The model has been disposed.");
  }
}
