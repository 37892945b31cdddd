/** Which variants of the kernels run. */
export interface Kernels {
  /**
   * How threads share a sum, in norms and in decoding. "single-thread" suits a software driver, which pays dearly for barriers,
   * and also takes attention in registers.
   */
  readonly teams: "single-thread" | "workgroup" | "subgroups";
  readonly matmul: "registers" | "subgroup-shuffle" | "tiles-32" | "tiles-64" | "tiles-128";
  /** Whether the larger tiles multiply quantised weights in float16. */
  readonly float16: boolean;
}

/** They need no feature, no workgroup memory and no barrier. */
export const PLAINEST: Kernels = { teams: "single-thread", matmul: "registers", float16: false };

export interface Tuning {
  kernels: Kernels;
  /** A product that has fewer tiles than this takes the smallest, or much of a GPU would stand idle. */
  fewestTiles: number;
  /** The most that one buffer may take. */
  readonly bufferBytes: number;
  /** Weights and activations larger than this are split, where they can be. */
  readonly partBytes: number;
  /** The most that all buffers may take. */
  readonly memoryBudget: number;
  /** The floating-point operations in one submission. A driver resets the GPU if one takes seconds. */
  readonly submissionWork: number;
}
