/** The model's buffers may be gone or unfilled after one of these, so it has to be loaded again. */
export class GpuError extends Error {
  override name = "GpuError";
}

/** The driver had less memory than the budget allowed. */
export class OutOfMemory extends GpuError {
  constructor(
    detail: string,
    /** The most that had been asked of it. */
    readonly peakBytes: number,
  ) {
    super(`The GPU ran out of memory (${detail}). Close other tabs, or ask for a smaller picture or a shorter text.`);
  }
}

export class KernelRefused extends GpuError {
  constructor(
    kernel: string,
    detail: string,
    /** The op of which the kernel is a variant, and that variant. */
    readonly choice: { readonly op: string; readonly variant: string } | undefined,
  ) {
    super(`This browser cannot compile the ${kernel} kernel: ${detail}`);
  }
}

/** A result that is not finite. */
export class Overflow extends Error {
  constructor(
    result: string,
    /** Whether float32 might have held it. */
    readonly inFloat16: boolean,
    suspects = "the adapter's strength",
  ) {
    super(`The ${result} overflowed. Lower ${suspects}.`);
  }
}

export class OverBudget extends RangeError {}
