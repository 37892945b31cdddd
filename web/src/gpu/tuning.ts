/** The variant that runs for each op that has several, by the op's name. */
export type Variants = Readonly<Record<string, string>>;

export interface Tuning {
  /** An op that is not listed runs its most portable variant. */
  variants: Variants;
  /** The variants that this browser has failed to compile, which the tuner leaves out. */
  readonly refused: readonly { readonly op: string; readonly variant: string }[];
  /** While this is false, a float16 variant gives way to its float32 twin. */
  allowFloat16: boolean;
  /** A product that has fewer tiles than this takes the smallest, or much of a GPU would stand idle. */
  fewestTiles: number;
  /** Gives the kernels for software drivers their smallest tiles, which add up the same sums and compile far sooner. */
  readonly compactKernels: boolean;
  /** The most that one buffer may take. */
  readonly bufferBytes: number;
  /** Weights and activations larger than this are split, where they can be. */
  readonly partBytes: number;
  /** The most that all buffers may take. */
  readonly memoryBudget: number;
  /** The floating-point operations in one submission. A driver resets the GPU if one takes seconds. */
  readonly submissionWork: number;
}
