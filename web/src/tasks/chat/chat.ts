import type { StreamOptions } from "../../api.ts";
import type { LanguageModel } from "../../families/language-model.ts";
import { LANGUAGE_MODELS } from "../../families/registry.ts";
import type { JobOptions } from "../../model/context.ts";
import { unlessAborted } from "../../support/abort.ts";
import { text, wholeNumber } from "../../support/arguments.ts";
import { decode } from "../decoding.ts";
import type { Task, TaskParts } from "../task.ts";
import { type Measuring, measureReply } from "./measure.ts";
import { Sampler } from "./sampling.ts";

export interface ChatSettings {
  readonly system: string | null;
  readonly max_new_tokens: number;
  readonly stop_tokens: readonly number[];
  /** What the page starts with. The runtime's own defaults do not follow it. */
  readonly sampling?: Readonly<Record<string, number>>;
  /** Those that differ while the base's own tokenizer is in use. */
  readonly base?: { readonly stop_tokens: readonly number[] };
}

type Parts = TaskParts<LanguageModel, ChatSettings>;
/** `reply` gathers the tokens. A second call with the same list goes on from them. */
type Options = StreamOptions & JobOptions & { readonly reply?: number[]; readonly measuring?: Measuring };

export const chat: Task<LanguageModel, ChatSettings> = {
  description: "This is a language model.",
  families: LANGUAGE_MODELS,
  measure: measureReply,
  open: (parts) => ({ stream: (options) => stream(parts, options) }),
};

/** With the tokenizer and the settings of the adapters that are on, once earlier calls have finished changing those. */
async function withCurrentTokenizer(parts: Parts, { signal }: Options): Promise<Parts> {
  await unlessAborted(
    signal,
    parts.queue.run({}, async () => {}),
  );
  const { tokenizer, settings } = parts;
  const { current } = tokenizer;
  return current === tokenizer ? parts : { ...parts, tokenizer: current, settings: { ...settings, ...settings.base } };
}

async function* stream(site: Parts, options: Options): AsyncGenerator<string, void, undefined> {
  const { switches } = site.tokenizer;
  const adapterChanges = site.adapters.changes;
  const parts = switches ? await withCurrentTokenizer(site, options) : site;
  const { tokenizer, settings, adapters } = parts;
  const { reply = [] } = options;
  // A character's bytes can span tokens, and its first ones decode to U+FFFD.
  const settledText = () => tokenizer.decode(reply).replace(/\uFFFD+$/, "");
  let sent = settledText().length;
  for await (const token of generateTokens(parts, options, [...reply])) {
    options.onToken?.(token);
    if (settings.stop_tokens.includes(token) && !options.measuring) break;
    reply.push(token);
    const settled = settledText();
    if (settled.length > sent) yield settled.slice(sent);
    sent = Math.max(sent, settled.length);
    // The text so far may hold tokens that the model no longer has.
    const changed = switches && adapters.changes !== adapterChanges;
    if (changed && (await withCurrentTokenizer(site, options)).tokenizer !== tokenizer) break;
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

async function* generateTokens(
  parts: Parts,
  options: Options,
  begun: readonly number[],
): AsyncGenerator<number, void, undefined> {
  const { model, settings } = parts;
  const chooser = new Sampler(options);
  const wanted = wholeNumber("maxNewTokens", options.maxNewTokens ?? settings.max_new_tokens, { least: 1 });
  const prompt = promptTokens(parts, options).slice(0, options.measuring ? model.contextLength / 2 : undefined);
  if (prompt.length === 0) throw new RangeError("The prompt is empty.");
  if (prompt.length >= model.contextLength) {
    throw new RangeError(`The prompt has ${prompt.length} tokens, and this model's limit is ${model.contextLength}.`);
  }
  options.measuring?.onPrompt(prompt.length);
  await options.probe?.record("tokens", Float32Array.from(prompt), 1);
  const count = Math.min(wanted, model.contextLength - prompt.length);
  yield* decode(parts, { prompt, begun, count, chooser, forced: options.probe?.forced }, options);
}
