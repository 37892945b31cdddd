// Chat completions with no GPU: the "model" writes a text that it is given.
import { Tokenizer } from "../src/model/tokenizer.ts";
import { chatOver } from "../src/runtime/completions.ts";
import { complete } from "../src/tasks/chat/completions/complete.ts";
import { markupOf } from "../src/tasks/chat/completions/markup.ts";
import { promptFor } from "../src/tasks/chat/completions/prompt.ts";
import { readRequest } from "../src/tasks/chat/completions/request.ts";
import { stream } from "../src/tasks/chat/stream.ts";

let tokenizer: Tokenizer;
const STOP = 2 ** 20;

export function useTokenizer({ definition, config }) {
  tokenizer = new Tokenizer(JSON.parse(definition), config);
}

function pipelineFor(tokens, contextLength = 10000) {
  return {
    tokenizer,
    model: { contextLength, vocabulary: STOP },
    settings: { system: null, max_new_tokens: 1000, stop_tokens: [STOP] },
    adapters: { changes: 0 },
    queue: { run: async () => [tokens.shift() ?? STOP], afterwards() {} },
  };
}

export async function completed({ text, request }) {
  const pipeline = pipelineFor(tokenizer.encode(text, { specials: false }));
  const { completions } = chatOver((given) => complete(pipeline, given, { work: {} }));
  const reply = await completions.create({ messages: [{ role: "user", content: "Hello" }], ...request });
  if (!request.stream) return reply;
  const chunks = [];
  for await (const chunk of reply) chunks.push(chunk);
  return chunks;
}

export function prompt({ request, context }) {
  const pipeline = pipelineFor([], context);
  const read = readRequest(request, pipeline.settings, STOP);
  const { tokens, dropped } = promptFor(pipeline, read, markupOf(tokenizer.config.chat_template));
  return { tokens, dropped };
}

export const bytesOf = (ids) => ids.flatMap((id) => [...(tokenizer.bytesOf(id) ?? [])]);

/** The most tokens that are decoded at once while a reply grows. Without a request, it is the `stream` method's reply. */
export async function mostDecodedAtOnce({ text, request }) {
  const counts = [];
  tokenizer.decode = (ids, markers) => {
    counts.push(ids.length);
    return Tokenizer.prototype.decode.call(tokenizer, ids, markers);
  };
  const pipeline = pipelineFor(tokenizer.encode(text, { specials: false }));
  if (request) await completed({ text, request });
  else for await (const _ of stream(pipeline, { prompt: "Hello" }));
  return [Math.max(...counts), counts.length];
}
