// How each kind of model marks its thinking and its calls of tools. Its chat template tells which kind it is.
import type { Tool } from "../../../api.ts";
import { readLiteral, STRING_MARK } from "./literals.ts";

export interface Markers {
  readonly open: string;
  readonly close: string;
}

/** A tool's name, and its arguments as JSON text. */
export type Call = readonly [name: string, json: string];

export interface CallFormat extends Markers {
  /** A template that writes calls in this way holds this. */
  readonly sign: string;
  /** What a grammar has the model write before a tool's name, between that and its arguments, and after those. */
  readonly json: readonly [string, string, string];
  /** Reads what follows `open`, where that is not a literal that holds both name and arguments. */
  read?(text: string, tools: readonly Tool[]): { calls: Call[]; end: number } | undefined;
  /** Whether `open` is only the start of a call's JSON. */
  readonly bare?: true;
}

const THINKING: readonly [Markers, ...Markers[]] = [
  { open: "<think>", close: "</think>" },
  { open: "[THINK]", close: "[/THINK]" },
  { open: "<|channel>thought", close: "<channel|>" },
];

const AS_OBJECT = ['{"name": "', '", "arguments":', "}"] as const;

const AS_LIST = [`[${AS_OBJECT[0]}`, AS_OBJECT[1], "}]"] as const;

const nameThenArguments = (head: RegExp) => (text: string) => {
  const [begun, name] = head.exec(text) ?? [];
  const literal = begun && readLiteral(text.slice(begun.length));
  return name && literal ? { calls: [[name, literal.json] as const], end: begun.length + literal.end } : undefined;
};

/** As much of a JSON schema as tells a value's type. */
interface Typed {
  readonly type?: unknown;
  readonly anyOf?: readonly Typed[];
  readonly $ref?: string;
  readonly $defs?: Readonly<Record<string, Typed>>;
  readonly properties?: Readonly<Record<string, Typed>>;
}

function typesOf(schema: Typed, root: Typed): unknown[] {
  const resolved = (each: Typed) => root.$defs?.[each.$ref?.replace("#/$defs/", "") ?? ""] ?? each;
  const own = resolved(schema);
  return [own, ...(own.anyOf ?? []).map(resolved)].flatMap(({ type }) => type);
}

/** Qwen3.5 writes a string as it is, so only the tool's schema tells "1" from 1. */
function readTags(text: string, tools: readonly Tool[]) {
  const [whole, name, body = ""] = /^\s*<function=([^>]+)>(.*?)<\/function>/s.exec(text) ?? [];
  if (!whole || !name) return undefined;
  const schema: Typed = tools.find((tool) => tool.function.name === name)?.function.parameters ?? {};
  const members = [...body.matchAll(/<parameter=([^>]+)>\n?(.*?)\n?<\/parameter>/gs)].map(
    ([, key = "", value = ""]) => {
      const [types, literal] = [typesOf(schema.properties?.[key] ?? {}, schema), readLiteral(value)];
      const isText = types.includes("string") && !(literal?.json === "null" && types.includes("null"));
      return `${JSON.stringify(key)}:${!isText && literal?.end === value.length ? literal.json : JSON.stringify(value)}`;
    },
  );
  return { calls: [[name, `{${members}}`] as const], end: whole.length };
}

/** Of Hermes, Qwen2.5, Qwen3, SmolLM3 and Granite 4. A model that knows no tools is asked to use it too. */
const DEFAULT_CALLS: CallFormat = {
  sign: "<tool_call>",
  open: "<tool_call>",
  close: "</tool_call>",
  json: [`\n${AS_OBJECT[0]}`, AS_OBJECT[1], "}\n"],
};

/** The first whose sign a template holds is its own. */
const CALL_FORMATS: readonly CallFormat[] = [
  { ...DEFAULT_CALLS, sign: "<function=", read: readTags },
  DEFAULT_CALLS,
  // Gemma 4.
  {
    sign: "<|tool_call>",
    open: "<|tool_call>",
    close: "<tool_call|>",
    json: AS_OBJECT,
    read: nameThenArguments(/^\s*call:([\w.-]+)/),
  },
  // Ministral 3, and then earlier Mistrals.
  {
    sign: "[ARGS]",
    open: "[TOOL_CALLS]",
    close: "",
    json: AS_OBJECT,
    read: nameThenArguments(/^\s*([\w.-]+)\[ARGS\]/),
  },
  { sign: "[TOOL_CALLS]", open: "[TOOL_CALLS]", close: "", json: AS_LIST },
  // Granite 3.
  { sign: "<|tool_call|>", open: "<|tool_call|>", close: "", json: AS_LIST },
  // LFM2, which writes a list of Python's calls.
  ...["<|tool_call_start|>", "List of tools: "].map((sign) => ({
    sign,
    open: "<|tool_call_start|>",
    close: "<|tool_call_end|>",
    json: AS_LIST,
  })),
  // Llama 3.
  { sign: "ipython", open: '{"name":', close: "", json: [' "', '", "parameters":', "}"], bare: true },
];

export function markupOf(template: string) {
  const thinking = THINKING.find(({ close }) => template.includes(close)) ?? THINKING[0];
  const calls = CALL_FORMATS.find(({ sign }) => template.includes(sign)) ?? DEFAULT_CALLS;
  return { thinking, calls, callMarkers: [calls.open, calls.close, STRING_MARK, "[ARGS]"] };
}

export type Markup = ReturnType<typeof markupOf>;
