// A chat completion, as the chunks that OpenAI's API streams.
import type { CompletionChunk, CompletionRequest, FinishReason, RequestOptions, TokenLogprob } from "../../../api.ts";
import { type ChatPipeline, replyTokens, wholeCharacters, withCurrentTokenizer } from "../pipeline.ts";
import { Sampler } from "../sampling.ts";
import { type Allowed, type Constraint, constraintFor } from "./constraints.ts";
import { logprobsOf } from "./logprobs.ts";
import { markupOf } from "./markup.ts";
import { type ParsedReply, readReply } from "./parse-reply.ts";
import { promptFor } from "./prompt.ts";
import { readRequest } from "./request.ts";

type Choice = CompletionChunk["choices"][number];

/** What outlasts a failure of the GPU. */
interface Work {
  readonly seed: number | undefined;
  readonly head: Pick<CompletionChunk, "id" | "object" | "created" | "model">;
  readonly constraint: Constraint | undefined;
  readonly reply: number[];
  allowed: Allowed;
  sent: Pick<ParsedReply, "reasoning" | "content">;
  /** Of the tokens whose text has not been sent yet. */
  readonly logprobs: TokenLogprob[];
}

/** Mistral's templates take only nine letters or digits. */
const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(9)), (byte) => (byte % 36).toString(36)).join("");

export async function* complete(
  site: ChatPipeline,
  given: CompletionRequest,
  { signal, work: kept }: RequestOptions & { readonly work: { begun?: Work } },
): AsyncGenerator<CompletionChunk, void, undefined> {
  const pipeline = await withCurrentTokenizer(site, { signal });
  const { tokenizer, settings, model } = pipeline;
  const request = readRequest(given, settings, model.vocabulary);
  const { alternatives, tools, stops } = request;
  const markup = markupOf(tokenizer.config.chat_template ?? "");
  const prompt = promptFor(pipeline, request, markup);
  const { beginsThinking } = prompt;
  const isNew = !kept.begun;
  if (!kept.begun) {
    const constraint = await constraintFor(pipeline, request, markup, beginsThinking);
    const [id, created] = [`chatcmpl-${randomId()}`, Math.floor(Date.now() / 1000)];
    kept.begun = {
      seed: request.sampling.seed,
      head: { id, object: "chat.completion.chunk", created, model: given.model ?? "webpack-lora" },
      constraint,
      reply: [],
      allowed: (await constraint?.next())?.value ?? undefined,
      sent: { reasoning: "", content: "" },
      logprobs: [],
    };
  }
  const work = kept.begun;
  const { reply, constraint } = work;

  let [logits, cached, stopTokens]: [Float32Array, number, number] = [new Float32Array(), 0, 0];
  const onLogits = (values: Float32Array) => {
    logits = values;
  };
  const onReused = (tokens: number) => {
    cached = tokens;
  };
  const chooser = new Sampler(
    { ...request.sampling, seed: work.seed },
    {
      ...request,
      allowed: constraint && (() => work.allowed),
      onLogits: alternatives === undefined ? undefined : onLogits,
    },
  );
  const expected = { ...markup, beginsThinking, stops, tools: tools.callable, isJson: request.schema !== undefined };
  const markers = [...Object.values(markup.thinking), ...(tools.callable.length ? markup.callMarkers : [])];
  const textOf = tokenizer.growingDecoder(markers);

  function chunk(delta: Choice["delta"], finish_reason: FinishReason | null = null): CompletionChunk {
    const logprobs = alternatives === undefined ? null : { content: work.logprobs.splice(0), refusal: null };
    return { ...work.head, choices: [{ index: 0, delta, logprobs, finish_reason }] };
  }

  /** Sends what has become certain, and returns all that is. */
  function* send(ended: boolean): Generator<CompletionChunk, ParsedReply> {
    const text = textOf(reply);
    const parsed = readReply(ended ? text : wholeCharacters(text), expected, ended);
    const reasoning_content = parsed.reasoning.slice(work.sent.reasoning.length);
    const content = parsed.content.slice(work.sent.content.length);
    work.sent = { reasoning: work.sent.reasoning + reasoning_content, content: work.sent.content + content };
    if (reasoning_content || content)
      yield chunk({ ...(reasoning_content && { reasoning_content }), ...(content && { content }) });
    return parsed;
  }

  if (isNew)
    yield { ...chunk({ role: "assistant", content: "" }), ...(prompt.dropped && { dropped_messages: prompt.dropped }) };
  const reuse = { ...prompt.reuse, onReused };
  const continuation = {
    prompt: prompt.tokens,
    begun: [...reply],
    count: request.count,
    chooser,
    forced: undefined,
    reuse,
  };
  for await (const token of replyTokens(site, pipeline, continuation, { signal })) {
    if (settings.stop_tokens.includes(token)) {
      stopTokens++;
      break;
    }
    reply.push(token);
    if (alternatives !== undefined) work.logprobs.push(logprobsOf(tokenizer, logits, token, alternatives));
    work.allowed = (await constraint?.next(token))?.value ?? undefined;
    if ((yield* send(false)).stopped) break;
  }

  const { calls, stopped } = yield* send(true);
  for (const [index, [name, json]] of calls.slice(0, tools.parallel ? undefined : 1).entries()) {
    yield chunk({ tool_calls: [{ index, id: randomId(), type: "function", function: { name, arguments: json } }] });
  }
  yield chunk({}, !stopTokens && !stopped ? "length" : calls.length ? "tool_calls" : "stop");
  const [prompt_tokens, completion_tokens] = [prompt.tokens.length, reply.length + stopTokens];
  const total_tokens = prompt_tokens + completion_tokens;
  const usage = { prompt_tokens, completion_tokens, total_tokens, prompt_tokens_details: { cached_tokens: cached } };
  yield { ...work.head, choices: [], usage };
}
