// What the chat task asks of a family.
import type { Tensor } from "../gpu/tensor.ts";
import type { ForwardContext } from "../model/context.ts";
import type { Block } from "../model/weights.ts";
import type { Linear, Tokens } from "../ops/ops.ts";

export interface LanguageModel {
  /** The most tokens that one sequence may have. */
  readonly contextLength: number;
  /** Returns [tokens, width]. */
  embed(context: ForwardContext, tokens: Tokens): Promise<Tensor>;
  /** Allocates the caches for a sequence of up to `capacity` tokens. */
  startSequence(context: ForwardContext, capacity: number): Sequence;
}

/** One that can be trained too. */
export interface ChatModel extends LanguageModel {
  /** What `head` turns into logits, for the last `rows` tokens of a text that is read at once. */
  finalStates(context: ForwardContext, tokens: readonly number[], rows: number): Promise<Tensor>;
  readonly head: Block<Linear>;
}

/** A text that is being continued, with whatever its model keeps of the tokens so far. */
export interface Sequence {
  /** Appends the embeddings, which it frees, and returns the logits that follow the last `logitRows` of them. */
  predict(context: ForwardContext, embeddings: Tensor, logitRows: number): Promise<Tensor>;
  /** Forgets all but the first `length` tokens. */
  truncate(length: number): void;
  dispose(): void;
}
