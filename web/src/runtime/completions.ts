// `model.chat`, over a function that streams every completion. The runtime and the worker's client both use it.
import type { Completion, CompletionChunk, CompletionRequest, Completions, RequestOptions } from "../api.ts";

type Chunks = AsyncGenerator<CompletionChunk, void, undefined>;

async function gathered(chunks: AsyncIterable<CompletionChunk>): Promise<Completion> {
  const all: CompletionChunk[] = [];
  for await (const chunk of chunks) all.push(chunk);
  const choices = all.flatMap((chunk) => chunk.choices);
  const joined = (key: "content" | "reasoning_content") => choices.map(({ delta }) => delta[key] ?? "").join("");
  const [content, reasoning_content] = [joined("content"), joined("reasoning_content")];
  const tool_calls = choices.flatMap(({ delta }) => delta.tool_calls ?? []).map(({ index: _, ...call }) => call);
  const message = {
    role: "assistant",
    content: content || (tool_calls.length ? null : ""),
    refusal: null,
    ...(reasoning_content && { reasoning_content }),
    ...(tool_calls.length && { tool_calls }),
  };
  const { finish_reason, logprobs } = choices.at(-1) ?? {};
  const everyToken = logprobs && { ...logprobs, content: choices.flatMap((choice) => choice.logprobs?.content ?? []) };
  const choice = { index: 0, message, logprobs: everyToken, finish_reason };
  return { ...all[0], object: "chat.completion", choices: [choice], usage: all.at(-1)?.usage } as Completion;
}

/** The first chunk comes before any work on the GPU. It is awaited here, so that a bad request rejects the call itself. */
async function streamed(chunks: Chunks, withUsage: boolean): Promise<Chunks> {
  const first = await chunks.next();
  return (async function* () {
    try {
      if (!first.done) yield first.value;
      for await (const chunk of chunks) if (withUsage || !chunk.usage) yield chunk;
    } finally {
      await chunks.return();
    }
  })();
}

export function chatOver(chunksOf: (request: CompletionRequest, options: RequestOptions) => Chunks): {
  completions: Completions;
} {
  async function create(request: CompletionRequest, { signal }: RequestOptions = {}) {
    if (typeof request !== "object" || !request)
      throw new TypeError("A chat completion needs a request with messages.");
    const chunks = chunksOf(request, { signal: signal ?? undefined });
    return request.stream ? streamed(chunks, request.stream_options?.include_usage === true) : gathered(chunks);
  }
  return { completions: { create } as Completions };
}
