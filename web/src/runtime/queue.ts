import type { Gpu } from "../gpu/gpu.ts";
import { partsOf } from "../gpu/tensor.ts";
import { type Observer, Pass } from "../model/context.ts";
import type { Weights } from "../model/weights.ts";
import { hasLargeTiles } from "../ops/matmul/variants.ts";

/**
 * How `webpack-lora verify` looks inside. It is not public, but verify must still drive sites that earlier releases
 * built, so it may only grow.
 */
export interface Probe {
  /** Is given the prompt's tokens, then the output of each block. */
  record(name: string, values: Float32Array, cols: number): Promise<void> | void;
  /** Tokens that a language model must follow in place of its own choices. */
  readonly forced?: readonly number[];
  /** In place of the site's. */
  readonly promptLength?: number;
  /** Allows float16 where the device uses it. */
  readonly float16?: boolean;
  /** A GPU's choice of tiles is for large products, and a probe takes it for all. This asks for the small ones' instead. */
  readonly smallTiles?: boolean;
  /** Is called where those would be other tiles. */
  onLargeTiles?(): Promise<void>;
}

export interface JobOptions {
  readonly signal?: AbortSignal | undefined;
  readonly probe?: Probe | undefined;
}

/** Gives the GPU to one job at a time. */
export class JobQueue {
  private last: Promise<unknown> = Promise.resolve();
  private disposed = false;

  constructor(
    readonly gpu: Gpu,
    private readonly weights: Weights,
  ) {}

  /** Runs `job` after those before it, and frees its tensors when it ends. */
  run<T>({ signal, probe }: JobOptions, job: (pass: Pass) => Promise<T>): Promise<T> {
    const { gpu } = this;
    const observer: Observer = async (name, x) => probe?.record(name, await gpu.read(x), partsOf(x)[0]?.cols ?? 0);
    const pass = new Pass(gpu, signal, probe && observer);
    const result = this.last.then(async () => {
      this.checkAlive();
      signal?.throwIfAborted();
      const usual = { ...gpu.tuning };
      if (probe) {
        gpu.tuning.fewestTiles = probe.smallTiles ? Infinity : 0;
        gpu.tuning.allowFloat16 = probe.float16 ?? false;
      }
      try {
        if (hasLargeTiles(gpu)) await probe?.onLargeTiles?.();
        return await gpu.scopeAsync(() => job(pass));
      } finally {
        Object.assign(gpu.tuning, usual);
        this.weights.rest();
        this.checkAlive();
      }
    });
    this.last = result.catch(() => {});
    return result;
  }

  dispose(): void {
    this.disposed = true;
    this.gpu.destroy();
  }

  private checkAlive(): void {
    if (this.disposed) throw new Error("The model has been disposed.");
  }
}
