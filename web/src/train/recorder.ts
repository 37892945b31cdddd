import type { Tensor } from "../gpu/tensor.ts";
import type { Tape } from "./tape.ts";

export const lacksGradient = (what: string): Error =>
  new Error(`This model cannot be trained, because ${what} has no gradient here.`);

/** What the ops of one training pass share: the tape that they write to, if there is one now. */
export class Recorder {
  tape: Tape | undefined;
  /** Whether the pass has reached a trained layer. Nothing before that has a gradient. */
  reachedFactors = false;
  private deferred: (() => void)[] | undefined;

  /** Runs `work` with another tape, or with none. */
  using<T>(tape: Tape | undefined, work: () => T): T {
    const before = this.tape;
    this.tape = tape;
    try {
      return work();
    } finally {
      this.tape = before;
    }
  }

  /** The same for a block that has run before. Nothing reads its output again, so its last matmul is left out. */
  recomputing<T>(tape: Tape, work: () => T): T {
    this.deferred = [];
    try {
      return this.using(tape, work);
    } finally {
      this.deferred = undefined;
    }
  }

  /** Records an op, if any of its inputs has a gradient. */
  record(inputs: readonly (Tensor | undefined)[], outputs: readonly Tensor[], backward: (tape: Tape) => void): void {
    if (inputs.some((x) => this.tape?.follows(x))) this.recordAlways(outputs, backward);
  }

  recordAlways(outputs: readonly Tensor[], backward: (tape: Tape) => void): void {
    const { tape } = this;
    tape?.record(outputs, () => backward(tape));
  }

  /** Launches kernels, or while recomputing leaves them until `flushDeferred`. */
  defer(launch: () => void): void {
    if (this.deferred) this.deferred.push(launch);
    else launch();
  }

  /** Every op calls this before it reads anything. */
  flushDeferred(): void {
    for (const launch of this.deferred?.splice(0) ?? []) launch();
  }
}
