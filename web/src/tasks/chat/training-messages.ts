// A conversation to train on, as the chat template is given it when the model answers.
import type { Message } from "../../api.ts";
import type { Conversation } from "../../datasets/chats.ts";
import { badRecord } from "../../datasets/records.ts";
import type { TemplateMessage } from "./completions/request.ts";

/** OpenAI saves a call's arguments as JSON text, and templates take them as an object. */
function templateCall(given: { function?: object } | null, place: string) {
  const call: { name?: unknown; arguments?: unknown } = given?.function ?? given ?? {};
  if (typeof call.name !== "string") throw badRecord(place, "a call of a tool needs a name");
  try {
    const values = typeof call.arguments === "string" ? JSON.parse(call.arguments || "{}") : (call.arguments ?? {});
    return { ...given, function: { ...call, name: call.name, arguments: values } };
  } catch {
    throw badRecord(place, `the arguments of its call of ${call.name} are not valid JSON`);
  }
}

function templateMessage(message: Message, place: string): TemplateMessage {
  // A table gives each message every field, and a template may only ask whether a field is there.
  const { tool_calls: given = [], ...others } = Object.fromEntries(
    Object.entries(message).filter(([, value]) => value !== null),
  );
  if (!Array.isArray(given)) throw badRecord(place, "tool_calls must be a list");
  const tool_calls = given.map((call) => templateCall(call, place));
  const role = message.role === "developer" ? "system" : message.role;
  return { ...others, role, content: message.content, ...(tool_calls.length && { tool_calls }) };
}

/** `system` is the site's own prompt, which goes before a conversation that has none. */
export function templateMessages({ messages, place }: Conversation, system: string | null): TemplateMessage[] {
  const own = messages.map((message) => templateMessage(message, place));
  return system === null || own[0]?.role === "system" ? own : [{ role: "system", content: system }, ...own];
}
