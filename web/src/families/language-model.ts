// What the chat task asks of a family.
import type { Tensor } from "../gpu/tensor.ts";
import type { ForwardContext } from "../model/context.ts";
import type { Ops, Tokens } from "../ops/ops.ts";
import type { Head } from "../train/losses.ts";

/** A long prompt goes through in pieces of this many tokens, which bounds its activations. */
export const MAX_TOKENS_AT_ONCE = 256;

export interface LanguageModel {
  /** The most tokens that one sequence may have. */
  readonly contextLength: number;
  /** A sequence of more capacity than this reads all of its tokens in another way, which only longer texts may use. */
  readonly shortLength?: number | undefined;
  /** Whether its sequences have `resume`, and so can be given more room as a reply grows. */
  readonly grows?: boolean;
  /** Returns a row for each token. */
  embed(context: ForwardContext, tokens: Tokens): Promise<Tensor>;
  /** For a sequence of up to `capacity` tokens. */
  startSequence(context: ForwardContext, capacity: number): Sequence;
}

/** One that can be trained too. */
export interface ChatModel extends LanguageModel {
  /** How many logits it has, with any tokens that its adapters add. */
  readonly vocabulary: number;
  /** What `head` turns into logits, for the last `rows` tokens of a text that is read at once. */
  finalStates(context: ForwardContext, tokens: readonly number[], rows: number): Promise<Tensor>;
  readonly head: Head;
}

/** A text that is being continued, with whatever its model keeps of the tokens so far. */
export interface Sequence {
  /** Appends the embeddings, which it frees, and returns the logits that follow the last `logitRows` of them. */
  predict(context: ForwardContext, embeddings: Tensor, logitRows: number): Promise<Tensor>;
  /** Forgets all but the first `length` tokens. If it says that it cannot, it is of no further use. */
  truncate(length: number): boolean;
  /** Keeps as many as it can of the first `length` tokens, says how many that is, and makes room for `capacity`. */
  resume?(ops: Ops, length: number, capacity: number): number;
  /** A model with a recurrent state can only resume where this was called. It keeps the last call for each name. */
  checkpoint?(ops: Ops, name: string): void;
  dispose(): void;
}
