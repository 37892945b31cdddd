// Examples for a language model, in the forms that TRL reads.
import type { Message } from "../api.ts";
import {
  badRecord,
  type Fields,
  listedExamples,
  nameOf,
  type PlacedRecord,
  placedRecord,
  readRecords,
} from "./records.ts";

export const MAX_CHATS = 100_000;

interface Read {
  readonly place: string;
  /** The fields that it was read from. */
  readonly form: "messages" | "prompt and completion" | "instruction and output" | "text";
  readonly unused?: readonly string[];
}

export interface Conversation extends Read {
  readonly messages: readonly Message[];
  /** The assistant's messages from this one on are learnt. */
  readonly firstLearnt: number;
  /** For the chat template. */
  readonly variables: Fields;
}

export type Chat = Conversation | (Read & { readonly prompt: string; readonly completion: string });

const ROLES = ["system", "developer", "user", "assistant", "tool", "ipython"];
/** ShareGPT's names, and Gemini's. */
const RENAMED_ROLES = new Map(Object.entries({ human: "user", gpt: "assistant", model: "assistant" }));
const FORMS = "messages; prompt and completion; instruction and output; or text";

const FIELDS: Readonly<Record<Read["form"], readonly string[]>> = {
  messages: ["messages", "conversations"],
  "prompt and completion": ["prompt", "completion"],
  "instruction and output": ["instruction", "input", "output"],
  text: ["text"],
};
/** As pandas writes a list of messages in a CSV. */
const PYTHON_LIST = /^\s*\[\s*\{\s*'/;
const MESSAGES_AS_JSON = /^\s*\[\s*\{\s*"(role|content)"/;
/** ShareGPT's, or as Python prints them. A prompt may begin much like these, so more must match. */
const OTHER_MESSAGES =
  /^\s*\[\s*\{(?=.*["'](role|from)["']: ?["'](system|developer|user|human)["'])(?=.*["'](content|value)["']:).*\]\s*$/s;
const CONVERSATION_FIELDS = ["system", "tools", "chat_template_kwargs"];

const aFew = (names: readonly string[]): string =>
  names
    .slice(0, 8)
    .map((name) => name.slice(0, 40))
    .join(", ");

/** A table that mixes forms has blanks for those that a row does not use. */
const isGiven = (value: unknown): boolean => value !== undefined && value !== null && value !== "";

/** A table's cell holds a list or an object as JSON. */
function structured({ place, fields }: PlacedRecord, name: string): unknown {
  const value = fields[name];
  if (typeof value !== "string") return value;
  try {
    return value ? JSON.parse(value) : undefined;
  } catch {
    if (!PYTHON_LIST.test(value)) throw badRecord(place, `${name} is not valid JSON`);
    throw badRecord(place, `${name} holds a list as Python prints it. Save the table as JSON Lines instead`);
  }
}

function textIn({ place, fields }: PlacedRecord, name: string, { optional = false } = {}): string {
  const value = fields[name] ?? "";
  if (typeof value !== "string" && typeof value !== "number") throw badRecord(place, `${name} must be text`);
  if (!optional && !`${value}`.trim()) throw badRecord(place, `${name} is missing or empty`);
  return `${value}`;
}

/** OpenAI's content may be a list of parts. */
function joinedParts(content: unknown, place: string): unknown {
  if (!Array.isArray(content) || !content.length) return content;
  if (content.every((part) => typeof part?.text === "string")) return content.map(({ text }) => text).join("\n");
  throw badRecord(place, "a part of its content is not text, and only text can be learnt from");
}

function messagesIn(record: PlacedRecord, name: string): Message[] {
  const [{ place }, list] = [record, structured(record, name)];
  if (!Array.isArray(list)) throw badRecord(place, `${name} must be a list of messages`);
  return list.map((item, i) => {
    const { from, value, ...message } = placedRecord(`${place}, message ${i + 1}`, item).fields;
    const role = `${message.role ?? from ?? ""}`.trim().toLowerCase();
    const said = message.content ?? value ?? (message.tool_calls ? "" : undefined);
    const content = joinedParts(said, `${place}, message ${i + 1}`);
    if (!role || typeof content !== "string")
      throw badRecord(place, `message ${i + 1} needs a role, and text as its content`);
    const usual = RENAMED_ROLES.get(role) ?? role;
    if (ROLES.includes(usual)) return { ...message, role: usual, content };
    throw badRecord(place, `the role of message ${i + 1} is ${aFew([role])}, and not one of ${ROLES.join(", ")}`);
  });
}

function systemIn(record: PlacedRecord): Message[] {
  const content = textIn(record, "system", { optional: true });
  return content ? [{ role: "system", content }] : [];
}

/** OpenAI's files give a weight of 0 to a reply that is only there to be read. */
export function isLearnt(
  { messages, firstLearnt }: Pick<Conversation, "messages" | "firstLearnt">,
  index: number,
): boolean {
  const { role, weight } = messages[index] as Message & { weight?: unknown };
  return role === "assistant" && index >= firstLearnt && weight !== 0;
}

function conversation(record: PlacedRecord, form: Chat["form"], messages: Message[], firstLearnt = 0): Chat {
  const { place } = record;
  if (!messages.slice(firstLearnt).some(({ role }) => role === "assistant")) {
    throw badRecord(place, "it has no message from the assistant, so there is nothing to learn");
  }
  if (!messages.some((_, index) => isLearnt({ messages, firstLearnt }, index))) {
    throw badRecord(place, "each of the assistant's messages has a weight of 0, so there is nothing to learn");
  }
  const tools = structured(record, "tools") as unknown[] | undefined;
  const variables = { ...(tools?.length && { tools }), ...(structured(record, "chat_template_kwargs") as Fields) };
  return { place, form, messages, firstLearnt, variables };
}

const holdsMessages = (value: unknown): boolean =>
  Array.isArray(value) || MESSAGES_AS_JSON.test(`${value}`) || OTHER_MESSAGES.test(`${value}`);

function chatOf(record: PlacedRecord): Chat {
  const { place, fields } = record;
  const listed = ["messages", "conversations"].find((name) => isGiven(fields[name]));
  if (listed) return conversation(record, "messages", [...systemIn(record), ...messagesIn(record, listed)]);
  if (holdsMessages(fields.prompt)) {
    const prompt = [...systemIn(record), ...messagesIn(record, "prompt")];
    return conversation(
      record,
      "prompt and completion",
      [...prompt, ...messagesIn(record, "completion")],
      prompt.length,
    );
  }
  if (isGiven(fields.completion)) {
    const prompt = textIn(record, "prompt", { optional: "prompt" in fields });
    return { place, form: "prompt and completion", prompt, completion: textIn(record, "completion") };
  }
  if (isGiven(fields.instruction) || isGiven(fields.output)) {
    const asked = [textIn(record, "instruction"), textIn(record, "input", { optional: true })];
    return conversation(record, "instruction and output", [
      ...systemIn(record),
      { role: "user", content: asked.filter(Boolean).join("\n\n") },
      { role: "assistant", content: textIn(record, "output") },
    ]);
  }
  if (isGiven(fields.text)) return { place, form: "text", prompt: "", completion: textIn(record, "text") };
  const blank = ["completion", "output", "messages", "text"].find((name) => name in fields);
  const names = aFew(Object.keys(fields));
  throw badRecord(place, blank ? `${blank} is empty` : `a record needs ${FORMS}. This has ${names || "no fields"}`);
}

export async function readChats(given: unknown): Promise<Chat[]> {
  const lists: PlacedRecord[][] = [];
  for (const [i, item] of listedExamples(given).entries()) {
    const records =
      item instanceof Blob
        ? await readRecords(item, Object.values(FIELDS).flat())
        : [placedRecord(`Example ${i + 1}`, item)];
    if (!records.length) throw new Error(`${nameOf(item as Blob)}: there are no records. Each needs ${FORMS}.`);
    lists.push(records);
  }
  const records = lists.flat();
  if (!records.length || records.length > MAX_CHATS) {
    throw new RangeError(`Training takes from 1 to ${MAX_CHATS} examples, not ${records.length}.`);
  }
  return records.map((record) => {
    const chat = chatOf(record);
    const read = [...FIELDS[chat.form], ...("messages" in chat ? CONVERSATION_FIELDS : [])];
    return {
      ...chat,
      unused: Object.keys(record.fields).filter((name) => !read.includes(name) && isGiven(record.fields[name])),
    };
  });
}

/** A note that names the fields which nothing was read from, if there are any. */
export function unusedFields(chats: readonly Chat[]): string[] {
  const names = [...new Set(chats.flatMap(({ unused = [] }) => unused))];
  return names.length ? [`These fields are not used: ${aFew(names)}.`] : [];
}
