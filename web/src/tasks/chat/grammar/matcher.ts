// Which tokens keep a text within a grammar. It is a script of its own, loaded when a request needs it.
import type { Tokenizer } from "../../../model/tokenizer.ts";
import { type Grammar, literal, withAlternativesApart } from "./ebnf.ts";
import { Engine } from "./engine.ts";
import { isInMask, LengthLimits } from "./length-limits.ts";

export type { Grammar } from "./ebnf.ts";
export { grammarOf } from "./schemas.ts";

export interface Vocabulary {
  readonly tokenizer: Pick<Tokenizer, "bytesOf">;
  /** How many logits the model has. */
  readonly size: number;
  readonly stopTokens: readonly number[];
}

export interface Matcher {
  /** A stop token is among them where the text may end. */
  allowed(): Promise<(token: number) => boolean>;
  accept(token: number): void;
}

interface Tables {
  readonly engine: Engine;
  readonly bytes: readonly (Uint8Array | undefined)[];
  limits?: LengthLimits;
}

const END = 256;
const BACKSLASH = 0x5c;

let bytewise: Engine | undefined;
const tables = new WeakMap<object, Tables>();

function tablesFor({ tokenizer, size, stopTokens }: Vocabulary): Tables {
  const bytes = Array.from({ length: size }, (_, id) => (stopTokens.includes(id) ? undefined : tokenizer.bytesOf(id)));
  return { engine: new Engine(bytes, stopTokens), bytes };
}

export const grammarOfTexts = (texts: readonly string[]): Grammar => ({
  exact: withAlternativesApart([`root ::= ${texts.map(literal).join(" | ")}`]).join("\n"),
});

/** Where there is a loose grammar, a second matcher, whose tokens are single bytes, narrows what that allows. */
export async function matcherFor(vocabulary: Vocabulary, grammar: Grammar): Promise<Matcher> {
  const { exact, loose, lengthsChoosePatterns = false } = grammar;
  const known = tables.get(vocabulary.tokenizer) ?? tablesFor(vocabulary);
  tables.set(vocabulary.tokenizer, known);
  const { engine, bytes } = known;
  bytewise ??= new Engine(
    Array.from({ length: END + 1 }, (_, byte) => (byte < END ? Uint8Array.of(byte) : undefined)),
    [END],
  );

  let afterBackslash = false;

  async function allowed() {
    const mask = await main.getNextTokenBitmask();
    if (narrow) {
      known.limits ??= new LengthLimits(bytes);
      known.limits.apply(mask, narrow, { afterBackslash, lengthsChoosePatterns });
    }
    if (mask.some(Boolean)) return (token: number) => isInMask(mask, token);
    throw new RangeError("No token of this model can go on with a text that the schema allows.");
  }

  function accept(token: number): void {
    for (const byte of bytes[token] ?? []) afterBackslash = byte === BACKSLASH && !afterBackslash;
    if (main.acceptToken(token) && (!narrow || bytes[token]?.every((byte) => narrow.acceptToken(byte)) !== false))
      return;
    throw new Error(`The grammar refused token ${token}, which it had allowed.`);
  }

  const matcher = { allowed, accept };
  const main = await engine.start(loose ?? exact, matcher);
  const narrow = loose ? await bytewise.start(exact, matcher) : undefined;
  return matcher;
}
