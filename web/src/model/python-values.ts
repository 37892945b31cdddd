// How Python prints and compares the values of a chat template.
import type { Interpreter } from "@huggingface/jinja";
import { quoted } from "./python-strings.ts";

/** The library exports none of its classes of values. */
export type Value = ReturnType<Interpreter["evaluate"]>;

const NUMBERS = ["IntegerValue", "FloatValue", "BooleanValue"];

/** `repr`, which is how a list or a dictionary prints what it holds. */
const represented = (value: Value): string =>
  value.type === "StringValue" ? quoted(value.toString()) : printed(value);

/** `str`. */
export function printed(value: Value): string {
  if (value.type === "ArrayValue") return `[${(value.value as Value[]).map(represented).join(", ")}]`;
  if (value.type === "ObjectValue") {
    const entries = [...(value.value as Map<string, Value>)];
    return `{${entries.map(([key, item]) => `${quoted(key)}: ${represented(item)}`).join(", ")}}`;
  }
  if (value.type === "BooleanValue") return value.value ? "True" : "False";
  return value.type === "NullValue" ? "None" : value.type === "UndefinedValue" ? "" : value.toString();
}

/** To the library, "" equals false and "1" equals 1. */
export function areEqual(a: Value, b: Value): boolean {
  if (NUMBERS.includes(a.type) && NUMBERS.includes(b.type)) return Number(a.value) === Number(b.value);
  return a.type === b.type && (a.type === "NullValue" || a.value === b.value);
}
