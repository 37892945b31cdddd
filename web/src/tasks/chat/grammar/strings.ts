// The grammar of JSON's strings, in bytes.
import type { Spelling } from "./ebnf.ts";

export const QUOTE = String.raw`"\""`;

const MORE = String.raw`[\x80-\xbf]`;

/** Valid UTF-8, or an escape. An escape is never half of a pair, so it counts as one character. */
export const ANY_CHARACTER: readonly Spelling[] = [
  [String.raw`[ !#-[\]-\x7f]`, ""],
  [String.raw`[\xc2-\xdf]`, MORE],
  [String.raw`[\xe0\xe0]`, String.raw`[\xa0-\xbf] ${MORE}`],
  [String.raw`[\xe1-\xec\xee\xef]`, `${MORE} ${MORE}`],
  [String.raw`[\xed\xed]`, String.raw`[\x80-\x9f] ${MORE}`],
  [String.raw`[\xf0\xf0]`, String.raw`[\x90-\xbf] ${MORE} ${MORE}`],
  [String.raw`[\xf1-\xf3]`, `${MORE} ${MORE} ${MORE}`],
  [String.raw`[\xf4\xf4]`, String.raw`[\x80-\x8f] ${MORE} ${MORE}`],
  [String.raw`"\\"`, "escaped"],
];

export const ESCAPED_RULE = String.raw`escaped ::= ["\\/bfnrt] | "u" ([0-9a-cA-CeEfF] [0-9a-fA-F] | [dD] [0-7]) [0-9a-fA-F] [0-9a-fA-F]`;

/** Most of a text is read by these two, so each is left as one rule. No two of their alternatives begin alike. */
export const INSIDE_STRINGS = String.raw`rest ::= ("\"" | [^\0-\x1f"\\] rest | "\\" escaped rest) (= [ \n\t]* [,}\]:])
character ::= ${ANY_CHARACTER.map((spelling) => spelling.join(" ")).join(" | ")}`;
