// The `stream` method: a reply as plain text.
import type { StreamOptions } from "../../api.ts";
import type { JobOptions } from "../../model/context.ts";
import { text, wholeNumber } from "../../support/arguments.ts";
import type { Measuring } from "./measure.ts";
import {
  type ChatPipeline,
  checkFits,
  replyTokens,
  reuseFor,
  wholeCharacters,
  withCurrentTokenizer,
  withSystemPrompt,
} from "./pipeline.ts";
import { Sampler } from "./sampling.ts";

/** `reply` gathers the tokens. A second call with the same list goes on from them. */
type Options = StreamOptions & JobOptions & { readonly reply?: number[]; readonly measuring?: Measuring };

export async function* stream(site: ChatPipeline, options: Options): AsyncGenerator<string, void, undefined> {
  const pipeline = await withCurrentTokenizer(site, options);
  const { tokenizer, settings, model } = pipeline;
  const { reply = [], measuring, probe } = options;
  const chooser = new Sampler(options);
  const count = wholeNumber("maxNewTokens", options.maxNewTokens ?? settings.max_new_tokens, { least: 1 });
  const { tokens, reuse } = promptOf(pipeline, options);
  const prompt = tokens.slice(0, measuring ? model.contextLength / 2 : undefined);
  checkFits(pipeline, prompt);
  measuring?.onPrompt(prompt.length);
  await probe?.record("tokens", Float32Array.from(prompt), 1);

  // A probe has to see every token.
  const continuation = {
    prompt,
    begun: [...reply],
    count,
    chooser,
    forced: probe?.forced,
    reuse: probe ? undefined : reuse,
  };
  const textOf = tokenizer.growingDecoder();
  let sent = wholeCharacters(textOf(reply)).length;
  for await (const token of replyTokens(site, pipeline, continuation, options)) {
    options.onToken?.(token);
    if (settings.stop_tokens.includes(token) && !measuring) break;
    reply.push(token);
    const settled = wholeCharacters(textOf(reply));
    if (settled.length > sent) yield settled.slice(sent);
    sent = Math.max(sent, settled.length);
  }
  const rest = textOf(reply).slice(sent);
  if (rest) yield rest;
}

function promptOf(pipeline: ChatPipeline, { messages, prompt }: Options) {
  const { tokenizer } = pipeline;
  if ((messages === undefined) === (prompt === undefined)) throw new TypeError("Give either messages or a prompt.");
  if (!messages) return { tokens: tokenizer.encode(text("prompt", prompt), { specials: true }) };
  for (const message of messages) text("A message's content", message.content);
  const all = withSystemPrompt(pipeline.settings.system, messages);
  return { tokens: tokenizer.encode(tokenizer.render(all), { specials: false }), reuse: reuseFor(pipeline, all) };
}
