import type { StreamOptions } from "../../api.ts";
import type { LanguageModel, Sequence } from "../../families/language-model.ts";
import { LANGUAGE_MODELS } from "../../families/registry.ts";
import { sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext, JobOptions } from "../../model/context.ts";
import { text, wholeNumber } from "../../support/arguments.ts";
import type { Task, TaskParts } from "../task.ts";
import { sampler } from "./sampling.ts";

export interface ChatSettings {
  readonly system: string | null;
  readonly max_new_tokens: number;
  readonly stop_tokens: readonly number[];
  /** What the page starts with. The runtime's own defaults do not follow it. */
  readonly sampling?: Readonly<Record<string, number>>;
}

type Parts = TaskParts<LanguageModel, ChatSettings>;
/** `reply` gathers the tokens. A second call with the same list goes on from them. */
type Options = StreamOptions & JobOptions & { readonly reply?: number[] };

/** A long prompt goes through in pieces, which bounds its activations. */
const PREFILL_TOKENS = 256;

export const chat: Task<LanguageModel, ChatSettings> = {
  description: "This is a language model.",
  families: LANGUAGE_MODELS,
  open: (parts) => ({ stream: (options) => stream(parts, options) }),
};

async function* stream(parts: Parts, options: Options): AsyncGenerator<string, void, undefined> {
  const { tokenizer, settings } = parts;
  const { reply = [] } = options;
  // A character's bytes can span tokens, and its first ones decode to U+FFFD.
  const settledText = () => tokenizer.decode(reply).replace(/\uFFFD+$/, "");
  let sent = settledText().length;
  for await (const token of generateTokens(parts, options, [...reply])) {
    options.onToken?.(token);
    if (settings.stop_tokens.includes(token)) break;
    reply.push(token);
    const settled = settledText();
    if (settled.length > sent) yield settled.slice(sent);
    sent = Math.max(sent, settled.length);
  }
  const rest = tokenizer.decode(reply).slice(sent);
  if (rest) yield rest;
}

function promptTokens({ tokenizer, settings: { system } }: Parts, { messages, prompt }: Options): number[] {
  if ((messages === undefined) === (prompt === undefined)) throw new TypeError("Give either messages or a prompt.");
  if (!messages) return tokenizer.encode(text("prompt", prompt), { specials: true });
  for (const message of messages) text("A message's content", message.content);
  const opening = system === null || messages[0]?.role === "system" ? [] : [{ role: "system", content: system }];
  return tokenizer.encode(tokenizer.render([...opening, ...messages]), { specials: false });
}

/** Each token is a job of its own, so a reader that stops reading holds nobody up. */
async function* generateTokens(
  parts: Parts,
  options: Options,
  begun: readonly number[],
): AsyncGenerator<number, void, undefined> {
  const { model, queue, settings } = parts;
  const { probe } = options;
  const choose = sampler(queue.gpu, options, begun.length);
  const wanted = wholeNumber("maxNewTokens", options.maxNewTokens ?? settings.max_new_tokens, { least: 1 });
  let pending = promptTokens(parts, options);
  if (pending.length === 0) throw new RangeError("The prompt is empty.");
  if (pending.length >= model.contextLength) {
    throw new RangeError(`The prompt has ${pending.length} tokens, and this model's limit is ${model.contextLength}.`);
  }
  await probe?.record("tokens", Float32Array.from(pending), 1);

  const count = Math.min(wanted, model.contextLength - pending.length);
  const sequence = model.startSequence(pending.length + count);
  const seen = new Set([...pending, ...begun]);
  pending = [...pending, ...begun];
  try {
    for (let made = begun.length; made < count; made++) {
      const token = await queue.run(options, async (context) => {
        const logits = await nextLogits(context, model, sequence, pending);
        return probe?.forced?.[made] ?? choose(context.ops, logits, seen);
      });
      pending = [token];
      seen.add(token);
      yield token;
    }
  } finally {
    sequence.dispose();
    queue.gpu.releaseIdle();
  }
}

/** Appends the tokens to the sequence, and returns the logits that follow them. */
async function nextLogits(
  context: ForwardContext,
  model: LanguageModel,
  sequence: Sequence,
  tokens: readonly number[],
): Promise<Tensor> {
  for (let done = 0; ; done += PREFILL_TOKENS) {
    const piece = tokens.slice(done, done + PREFILL_TOKENS);
    const logits = await context.ops.scopeAsync(async () =>
      sequence.predict(context, await model.embed(context, piece), context.probe ? piece.length : 1),
    );
    if (done + piece.length === tokens.length) return sliceRows(logits, logits.rows - 1, 1);
    context.ops.free(logits);
  }
}
