import type { Gpu } from "../gpu/gpu.ts";
import type { Tensor } from "../gpu/tensor.ts";
import { clear } from "../ops/elementwise/elementwise.ts";

/**
 * What a stretch of a forward pass did, to be undone in reverse. Forward passes write into windows on tensors, so a
 * gradient belongs to a whole buffer and has its layout. A buffer must not be freed while a tape follows it.
 */
export class Tape {
  private readonly steps: (() => void | Promise<void>)[] = [];
  /** The buffers that depend on a trained factor, each with its gradient once that is needed. */
  private readonly gradients = new Map<GPUBuffer, Tensor | undefined>();

  /** A block's tape lies within that of its pass, which follows the block's inputs. */
  constructor(
    private readonly gpu: Gpu,
    private readonly outer?: Tape,
  ) {}

  follows(x: Tensor | undefined): boolean {
    return x !== undefined && (this.gradients.has(x.buffer) || (this.outer?.follows(x) ?? false));
  }

  /** Follows the outputs. `backward` adds to the gradients of whatever they were made from. */
  record(outputs: readonly Tensor[], backward: () => void | Promise<void>): void {
    for (const { buffer } of outputs) this.gradients.set(buffer, undefined);
    this.steps.push(backward);
  }

  /** The gradient so far, of a tensor that is followed. The first call allocates it, so none is made in an op's scope. */
  gradient(x: Tensor): Tensor {
    if (!this.gradients.has(x.buffer) && this.outer) return this.outer.gradient(x);
    const whole = this.gradients.get(x.buffer) ?? clear(this.gpu, this.gpu.empty(1, x.buffer.size / 4));
    this.gradients.set(x.buffer, whole);
    return { ...x, buffer: whole.buffer };
  }

  gradientIfFollowed(x: Tensor | undefined): Tensor | undefined {
    return x && this.follows(x) ? this.gradient(x) : undefined;
  }

  gradientsIfFollowed<Name extends string>(inputs: Record<Name, Tensor | undefined>): Record<Name, Tensor | undefined> {
    const entries = Object.entries<Tensor | undefined>(inputs).map(([name, x]) => [name, this.gradientIfFollowed(x)]);
    return Object.fromEntries(entries);
  }

  /** Gives an output its gradient, which has the same layout. */
  setGradient(x: Tensor, gradient: Tensor): void {
    this.gradients.set(x.buffer, gradient);
  }

  /** Frees a gradient that nothing will read again. */
  dropGradient(x: Tensor): void {
    this.gpu.free(this.gradient(x));
    this.gradients.set(x.buffer, undefined);
  }

  get allGradients(): Tensor[] {
    return [...this.gradients.values()].filter((gradient) => gradient !== undefined);
  }

  async backward(): Promise<void> {
    for (const step of this.steps.toReversed()) await step();
  }
}
