import type { Precision } from "../api.ts";
import type { Capabilities } from "./capabilities.ts";
import type { Profiler } from "./commands.ts";

/** The variant that runs for each op that has several, by the op's name. */
export type Variants = Readonly<Record<string, string>>;

export interface Tuning {
  /** An op that is not listed runs its most portable variant. */
  variants: Variants;
  /** The variants that this browser has failed to compile, which the tuner leaves out. */
  readonly refused: readonly { readonly op: string; readonly variant: string }[];
  readonly capabilities: Capabilities;
  /** The narrowest that activations may be. A variant that would round them further gives way to its float32 twin. */
  precision: Precision;
  /** A product that has fewer tiles than this takes the smallest, or much of a GPU would stand idle. */
  fewestTiles: number;
  /** Gives the kernels for software drivers, long attention apart, their smallest tiles. Those add up the same sums and compile far sooner. */
  readonly compactKernels: boolean;
  /** Gives activations buffers of only a few sizes, so that inputs of many lengths can take each other's. */
  roundsBuffers: boolean;
  /** The most that one buffer may take. */
  readonly bufferBytes: number;
  /** Weights and activations larger than this are split, where they can be. */
  readonly partBytes: number;
  /** The most that all buffers may take. */
  readonly memoryBudget: number;
  /** The floating-point operations in one submission. */
  submissionWork: number;
  readonly profiler?: Profiler;
}
