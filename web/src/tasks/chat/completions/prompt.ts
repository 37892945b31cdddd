// A request's conversation as tokens, with its tools, and cut to the model's context if it may be.
import type { Tool } from "../../../api.ts";
import { type ChatPipeline, checkFits, reuseFor, withSystemPrompt } from "../pipeline.ts";
import type { CallFormat, Markup } from "./markup.ts";
import type { Request, TemplateMessage } from "./request.ts";

/** Of the context. A cut leaves a reply this much room, and takes about this much at once, so that the cache lasts. */
const CUT_SHARE = 1 / 4;

/** For a template that shows no tools. */
function withToolsDescribed(
  messages: readonly TemplateMessage[],
  tools: readonly Tool[],
  { open, close, json }: CallFormat,
): TemplateMessage[] {
  const [own, ...others] = messages[0]?.role === "system" ? messages : [undefined, ...messages];
  const described =
    `You can call these functions:\n<tools>\n${tools.map((tool) => JSON.stringify(tool)).join("\n")}\n</tools>\n` +
    `To call one, write:\n${open}${json[0]}<its name>${json[1]} <a JSON object>${json[2]}${close}`;
  const content = own?.content ? `${own.content}\n\n${described}` : described;
  return [{ role: "system", content }, ...(others as TemplateMessage[])];
}

/** For a template that shows no calls. */
function withCallsWritten({ tool_calls: calls = [], ...message }: TemplateMessage, { open, close, json }: CallFormat) {
  const written = calls.map(
    ({ function: call }) =>
      `${open}${json[0]}${call.name}${json[1]} ${JSON.stringify(call.arguments)}${json[2]}${close}`,
  );
  return { ...message, content: [message.content, ...written].filter(Boolean).join("\n") };
}

/** For a template that knows no role for them. Many insist that the user and the assistant take turns. */
function withResultsAsUsers(messages: readonly TemplateMessage[]): TemplateMessage[] {
  const joined: TemplateMessage[] = [];
  for (const [i, message] of messages.entries()) {
    const result = `<tool_response>\n${message.content}\n</tool_response>`;
    if (message.role !== "tool") joined.push(message);
    else if (messages[i - 1]?.role !== "tool") joined.push({ role: "user", content: result });
    else joined.push({ role: "user", content: `${joined.pop()?.content}\n${result}` });
  }
  return joined;
}

/** How many of the oldest messages could go, from the fewest. Each cut is before a user's message, and the last before the last. */
function cuts({ tokenizer, model }: ChatPipeline, turns: readonly TemplateMessage[]): number[] {
  const sizes = turns.map(({ content }) => tokenizer.encode(content, { specials: false }).length + 1);
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const found: number[] = [];
  let [before, stretch] = [0, 0];
  for (const [i, { role }] of turns.entries()) {
    const reached = Math.floor(before / (CUT_SHARE * model.contextLength));
    // Counted from the conversation's start, so that the next turn comes to the same cut.
    if (role === "user" && reached > stretch) {
      if (total - before < model.contextLength) found.push(i);
      stretch = reached;
    }
    before += sizes[i] as number;
  }
  const last = turns.findLastIndex(({ role }) => role === "user");
  return [...new Set([0, ...found, Math.max(0, last)])];
}

export function promptFor(pipeline: ChatPipeline, request: Request, { calls, thinking }: Markup) {
  const { tokenizer, model } = pipeline;
  const { offered, mustCall } = request.tools;
  const template = tokenizer.config.chat_template ?? "";
  // A grammar starts sooner, and more surely, where the model does not think first.
  const thinks = request.thinks ?? (request.schema !== undefined || mustCall ? false : undefined);
  const variables = { ...request.variables, ...(thinks !== undefined && { enable_thinking: thinks }) };
  const all = withSystemPrompt(pipeline, request.messages) as readonly TemplateMessage[];
  const [opening, turns] = all[0]?.role === "system" ? [all.slice(0, 1), all.slice(1)] : [[], all];
  const withTools = { ...variables, ...(offered.length && { tools: offered }) };
  const sample = [{ role: "user", content: "Hello" }];
  const hidesTools = offered.length > 0 && tokenizer.render(sample, withTools) === tokenizer.render(sample, variables);

  function without(dropped: number) {
    let messages: readonly TemplateMessage[] = [...opening, ...turns.slice(dropped)];
    if (hidesTools) messages = withToolsDescribed(messages, offered, calls);
    if (hidesTools || !template.includes("tool_calls"))
      messages = messages.map((each) => withCallsWritten(each, calls));
    if (hidesTools || !/["']tool["']|tool_calls/.test(template)) messages = withResultsAsUsers(messages);
    const text = tokenizer.render(messages, withTools);
    return {
      dropped,
      tokens: tokenizer.encode(text, { specials: false }),
      reuse: reuseFor(pipeline, messages, withTools),
      beginsThinking: text.trimEnd().endsWith(thinking.open),
    };
  }

  const room = model.contextLength - Math.min(request.count, Math.ceil(CUT_SHARE * model.contextLength));
  let prompt = without(0);
  if (request.truncates && prompt.tokens.length > room) {
    for (const dropped of cuts(pipeline, turns).slice(1)) {
      prompt = without(dropped);
      if (prompt.tokens.length <= room) break;
    }
  }
  const remedy = request.truncates
    ? " Shorten the last message."
    : ' Give truncation: "auto" to drop the oldest turns.';
  checkFits(pipeline, prompt.tokens, remedy);
  return prompt;
}
