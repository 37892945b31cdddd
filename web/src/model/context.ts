import type { Gpu } from "../gpu/gpu.ts";
import type { SplitTensor, Tensor } from "../gpu/tensor.ts";
import type { Block } from "./weights.ts";

/** Is shown the output of each block, under upstream's name for it. */
export type Observer = (name: string, output: Tensor | SplitTensor) => Promise<void>;

/** One run through a model. */
export class Pass {
  constructor(
    readonly gpu: Gpu,
    private readonly signal: AbortSignal | undefined,
    private readonly observer: Observer | undefined,
    private readonly keepsBuffers = false,
  ) {}

  /** The same pass, which gives no buffers back to the driver. A rehearsal of it is not observed. */
  keeping({ observed }: { observed: boolean }): Pass {
    return new Pass(this.gpu, this.signal, observed ? this.observer : undefined, true);
  }

  /** Marks a place after which activations have other sizes. */
  async trim(): Promise<void> {
    if (!this.keepsBuffers) await this.gpu.trim();
  }

  weights<W>(block: Block<W>): Promise<W> {
    return block.weights(this.signal);
  }

  /** Marks the end of a block: its work goes to the GPU, and the pass may be cancelled. */
  async reached(name: string, output: Tensor | SplitTensor): Promise<void> {
    await this.gpu.keepUp();
    this.signal?.throwIfAborted();
    await this.observer?.(name, output);
  }

  /** Runs one block, keeping only its output. The input is freed. */
  async through<W, X extends Tensor | SplitTensor>(block: Block<W>, x: X, forward: (w: W, x: X) => X): Promise<X> {
    const weights = await this.weights(block);
    const output = this.gpu.scope(() => forward(weights, x));
    this.gpu.free(x);
    await this.reached(block.name, output);
    return output;
  }
}
