import type { Gpu } from "../gpu/gpu.ts";
import { partsOf, type SplitTensor, type Tensor } from "../gpu/tensor.ts";
import { ForwardContext } from "../model/context.ts";
import type { Block } from "../model/weights.ts";
import type { Linear, Ops, Tokens } from "../ops/ops.ts";
import type { TrainedLayer } from "./parameters.ts";
import { recordedOps } from "./recorded-ops.ts";
import { Recorder } from "./recorder.ts";
import { Tape } from "./tape.ts";

export interface PassOptions {
  readonly signal: AbortSignal | undefined;
  trainedIn(layer: Linear): readonly TrainedLayer[];
  /** Otherwise the pass only measures a loss. */
  readonly needsGradients: boolean;
  /** Blocks keep their activations while less memory than this is in use. The rest are computed again. */
  readonly activationBudget: number;
}

/** The context in which a family's own forward pass runs with the trained factors, and can then be run backwards. */
export class TrainingPass extends ForwardContext {
  override readonly ops: Ops;
  private readonly recorder = new Recorder();
  private readonly tape: Tape | undefined;

  constructor(
    gpu: Gpu,
    private readonly options: PassOptions,
  ) {
    super(gpu, { signal: options.signal });
    this.ops = recordedOps(gpu, this.recorder, options.trainedIn);
    this.tape = this.recorder.tape = options.needsGradients ? new Tape(gpu) : undefined;
  }

  /** Ops outside any block are never computed again, so their weights have to stay for the backward pass. */
  override weights<W>(block: Block<W>): Promise<W> {
    return block.weights(this.job.signal, this.options.needsGradients);
  }

  override async embed(block: Block<Linear>, tokens: Tokens): Promise<Tensor> {
    return this.ops.embed(await block.weights(this.job.signal), tokens);
  }

  override async runBlock<W, X extends Tensor | SplitTensor>(
    block: Block<W>,
    x: X,
    forward: (w: W, x: X) => X,
  ): Promise<X> {
    const { gpu, tape, recorder } = this;
    if (!tape) return super.runBlock(block, x, forward);
    const kept = gpu.bytesInUse < this.options.activationBudget ? new Tape(gpu, tape) : undefined;
    const weights = await block.weights(this.job.signal, kept !== undefined);
    const output = recorder.using(kept, () => this.ops.scope(() => forward(weights, x)));

    const backward = async () => {
      const weights = await block.weights(this.job.signal);
      await this.inBlock(async () => {
        const own = kept ?? new Tape(gpu, tape);
        const again = kept ? output : recorder.recomputing(own, () => forward(weights, x));
        const gradients = partsOf(output).map((part) => tape.gradient(part));
        for (const [i, part] of partsOf(again).entries()) own.setGradient(part, gradients[i] as Tensor);
        await own.backward();
      });
      for (const part of partsOf(output)) tape.dropGradient(part);
      await this.endBlock(block.name, output);
    };
    if (recorder.reachedFactors) tape.record(partsOf(output), backward);
    await this.endBlock(block.name, output);
    return output;
  }

  /**
   * Takes a piece of the loss, and goes back through it at once, so that its activations can go. `gradientOf` is given
   * what `forward` made, and returns the gradient of that.
   */
  async lossPiece(forward: () => Tensor, gradientOf: (output: Tensor) => Tensor): Promise<void> {
    const own = this.tape && new Tape(this.gpu, this.tape);
    await this.inBlock(async () => {
      const output = this.recorder.using(own, forward);
      const gradient = gradientOf(output);
      own?.setGradient(output, gradient);
      await own?.backward();
    });
    await this.gpu.keepUp();
    this.job.signal?.throwIfAborted();
  }

  /** The gradient of an output of the pass, for a loss to add to. A pass that only measures has none. */
  gradientOf(output: Tensor): Tensor | undefined {
    return this.tape?.gradientIfFollowed(output);
  }

  /** Adds to the gradients of the trained factors. */
  async backward(): Promise<void> {
    await this.tape?.backward();
  }

  /** Frees all that `work` makes, except gradients of the pass's own tensors. */
  private async inBlock(work: () => Promise<void>): Promise<void> {
    await this.gpu.scopeAsync(async () => {
      await work();
      return { parts: this.tape?.allGradients ?? [] };
    });
  }
}
