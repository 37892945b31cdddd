// Continues a text. A sampled token feeds the next step on the GPU, and the host reads several at a time.
import { type LanguageModel, MAX_TOKENS_AT_ONCE, type Sequence } from "../families/language-model.ts";
import { Overflow } from "../gpu/errors.ts";
import { isTensor, sliceCols, sliceRows, type Tensor } from "../gpu/tensor.ts";
import type { ForwardContext, JobOptions } from "../model/context.ts";
import { NO_TOKEN, type Ops, type Tokens } from "../ops/ops.ts";
import { unlessAborted } from "../support/abort.ts";
import { usesFloat16 } from "../tuning/precision.ts";
import type { PrefixCache } from "./prefix-cache.ts";
import type { Pipeline } from "./task.ts";

const STEPS_IN_A_BATCH = { least: 5, most: 32 };
/** Batches grow until they take this long. It is more than any read-back costs, which can be 100 ms in Firefox. */
const BATCH_MILLISECONDS = 150;
/** A reply has room for this many tokens at a time, or a share of its length, so a high limit costs nothing until it is used. */
const ROOM = { least: 256, share: 1 / 4 };

type DecodingPipeline = Pipeline<LanguageModel, unknown>;

/** Chooses the token of one of a batch's steps, and writes it to that column of `chosen`. */
export type Choose = (logits: Tensor, chosen: Tensor, step: number) => void;

export interface TokenChooser {
  /** For the steps that follow `text`, the last `made` tokens of which are the reply's. */
  startBatch(ops: Ops, text: readonly number[], made: number): Choose;
  /** Whether the host must see each token before the next is chosen. */
  readonly stepwise?: boolean;
  /** Is given each step's logits, before a token is chosen from them. */
  readonly onLogits?: ((logits: Float32Array) => void) | undefined;
}

export interface Reuse {
  readonly cache: PrefixCache;
  /** How many of the prompt's tokens a later turn will surely repeat. A template may rewrite the reply and its opening. */
  settledLength(): number;
  onReused?(tokens: number): void;
}

export interface Continuation {
  readonly prompt: readonly number[];
  /** The reply so far. */
  readonly begun: readonly number[];
  /** The most tokens that the whole reply may have. */
  readonly count: number;
  readonly chooser: TokenChooser;
  /** The reply that a probe has it follow. */
  readonly forced: readonly number[] | undefined;
  /** For a turn of a conversation. */
  readonly reuse?: Reuse | undefined;
}

/** Each batch is a job of its own, so a reader that stops reading holds nobody up. */
export async function* decode(
  pipeline: DecodingPipeline,
  { prompt, begun, count, chooser, forced, reuse }: Continuation,
  options: JobOptions,
): AsyncGenerator<number, void, undefined> {
  const { model, queue, weights, adapters } = pipeline;
  const { signal, probe } = options;
  const text = [...prompt, ...begun];
  const end = prompt.length + count;
  let sequence: Sequence | undefined;
  // The first token is read at once, since the reader has waited for the prompt.
  let [fed, batchSteps] = [0, 1];
  let capacity = 0;
  /** Those under which the sequence was begun, while it holds the first `fed` tokens and is worth keeping. */
  let conditions: string | undefined;

  /** One that has been given the first `fed` tokens, and has room for the rest of the text so far. */
  async function readySequence(context: ForwardContext): Promise<Sequence> {
    if (text.length <= capacity && sequence?.truncate(fed)) return sequence;
    const { shortLength = Infinity } = model;
    const [wasLong, isLong] = [capacity > shortLength, text.length > shortLength];
    const room = model.grows ? Math.max(ROOM.least, Math.ceil(ROOM.share * (text.length - prompt.length))) : Infinity;
    capacity = Math.min(end, isLong ? end : shortLength, text.length + room);
    if (wasLong === isLong && sequence?.truncate(fed) && sequence.resume?.(context.ops, fed, capacity)) return sequence;
    sequence?.dispose();
    sequence = conditions = undefined;
    const now = `${adapters.version} ${isLong}`;
    // The last token is always read, since its logits are needed.
    const kept = fed
      ? undefined
      : reuse?.cache.take(context.ops, { tokens: text.slice(0, -1), conditions: now }, capacity);
    sequence = kept?.sequence ?? model.startSequence(context, capacity);
    if (kept) reuse?.onReused?.(Math.min(kept.length, prompt.length));
    const [held, settled] = [kept?.length ?? 0, sequence.checkpoint && !fed ? (reuse?.settledLength() ?? 0) : 0];
    const wanted = Math.max(fed, held, Math.min(settled, text.length - 1));
    // A probe has seen these tokens.
    const again = context.keepingBuffers({ probed: false });
    if (wanted > held) context.ops.free(await nextLogits(again, model, sequence, text.slice(held, wanted)));
    [fed, conditions] = [wanted, now];
    return sequence;
  }

  async function runBatch(context: ForwardContext): Promise<Uint32Array> {
    const { ops } = context;
    const made = text.length - prompt.length;
    const sequence = await readySequence(context);
    // Steps past a stop token are wasted, which is too dear where each reads the weights again.
    const stepwise = probe || chooser.stepwise || !weights.allResident;
    const steps = stepwise ? 1 : Math.min(batchSteps, Math.min(end, capacity + 1) - text.length);
    if (reuse && fed) sequence.checkpoint?.(ops, made ? "batch" : "prompt");
    const chosen = ops.empty(1, STEPS_IN_A_BATCH.most, { type: "u32" });
    const choose = chooser.startBatch(ops, text, made);
    for (let step = 0; step < steps; step++) {
      const logits = await nextLogits(
        context,
        model,
        sequence,
        step ? sliceCols(chosen, step - 1, 1) : text.slice(fed),
      );
      if (forced?.[made] !== undefined) return Uint32Array.of(forced[made]);
      chooser.onLogits?.(await context.read(logits));
      choose(logits, chosen, step);
      ops.free(logits);
    }
    // The whole row, so that every batch can use one buffer for reading.
    return new Uint32Array(await queue.gpu.readBytes(chosen), 0, steps);
  }

  try {
    while (text.length < end) {
      const [began, adapterChanges] = [performance.now(), adapters.changes];
      const tokens = await unlessAborted(signal, queue.run(options, runBatch));
      const quick = performance.now() - began < BATCH_MILLISECONDS;
      batchSteps = Math.min(
        Math.max(quick ? 2 * batchSteps : batchSteps, STEPS_IN_A_BATCH.least),
        STEPS_IN_A_BATCH.most,
      );
      for (const token of tokens) {
        signal?.throwIfAborted();
        if (token === NO_TOKEN) throw new Overflow("model's output", !probe && usesFloat16(queue.gpu.tuning));
        fed = text.push(token) - 1;
        yield token;
        // The rest were chosen with adapters that are no longer wanted, or by a model that is gone.
        if (adapters.changes !== adapterChanges || queue.disposed) break;
      }
    }
  } catch (error) {
    // A cache that could not grow would fail the next turn too.
    if (!signal?.aborted) conditions = undefined;
    throw error;
  } finally {
    queue.afterwards(() => {
      if (reuse && sequence && conditions) reuse.cache.keep({ sequence, tokens: text.slice(0, fed), conditions });
      else sequence?.dispose();
      queue.gpu.releaseIdle();
    });
  }
}

/** Appends the tokens to the sequence, and returns the logits that follow them. */
async function nextLogits(
  context: ForwardContext,
  model: LanguageModel,
  sequence: Sequence,
  tokens: Tokens,
): Promise<Tensor> {
  const predict = (piece: Tokens) =>
    context.ops.scopeAsync(async () => {
      const embeddings = await model.embed(context, piece);
      return sequence.predict(context, embeddings, context.probe ? embeddings.rows : 1);
    });
  if (isTensor(tokens)) return predict(tokens);
  for (let done = 0; ; done += MAX_TOKENS_AT_ONCE) {
    const logits = await predict(tokens.slice(done, done + MAX_TOKENS_AT_ONCE));
    if (done + MAX_TOKENS_AT_ONCE >= tokens.length) return sliceRows(logits, logits.rows - 1, 1);
    context.ops.free(logits);
  }
}
