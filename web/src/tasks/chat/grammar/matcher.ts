// Which tokens keep a text within a grammar. It is a script of its own, loaded when a request needs it.
import type { GrammarMatcher } from "@mlc-ai/web-xgrammar";
import type { Tokenizer } from "../../../model/tokenizer.ts";
import { type Grammar, literal, withAlternativesApart } from "./ebnf.ts";
import { Engine } from "./engine.ts";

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

const END = 256;
/** More than these are allowed only inside a string. */
const MAX_TRIED = 2000;

let bytewise: Engine | undefined;
const tables = new WeakMap<object, ReturnType<typeof tablesFor>>();

function tablesFor({ tokenizer, size, stopTokens }: Vocabulary) {
  const bytes = Array.from({ length: size }, (_, id) => (stopTokens.includes(id) ? undefined : tokenizer.bytesOf(id)));
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  /** How many characters each adds to a string, or 0 where that is not all that it does. */
  const lengths = bytes
    .map((each) => decoder.decode(each))
    .map((text) => (/["\\\uFFFD]/.test(text) ? 0 : [...text].length));
  return { engine: new Engine(bytes, stopTokens), bytes, lengths };
}

/** How many of the bytes it could take next. It is left as it was. */
function reach(matcher: GrammarMatcher, bytes: ArrayLike<number>): number {
  let taken = 0;
  while (taken < bytes.length && matcher.acceptToken(bytes[taken] as number)) taken++;
  if (taken) matcher.rollBack(taken);
  return taken;
}

export const grammarOfTexts = (texts: readonly string[]): Grammar => ({
  exact: withAlternativesApart([`root ::= ${texts.map(literal).join(" | ")}`]).join("\n"),
});

/**
 * The library would try the whole vocabulary at each position of a string whose length is limited, which takes seconds.
 * So it follows the loose grammar, and a second matcher, whose tokens are single bytes, narrows what that allows.
 */
export async function matcherFor(vocabulary: Vocabulary, { exact, loose }: Grammar): Promise<Matcher> {
  const known = tables.get(vocabulary.tokenizer) ?? tablesFor(vocabulary);
  tables.set(vocabulary.tokenizer, known);
  const { engine, bytes, lengths } = known;
  bytewise ??= new Engine(
    Array.from({ length: END + 1 }, (_, byte) => (byte < END ? Uint8Array.of(byte) : undefined)),
    [END],
  );

  /** In characters. The loose grammar allows the longest of the candidates, so only a limit on length can cut it short. */
  function roomIn(narrow: GrammarMatcher, candidates: readonly number[]): number {
    const longest = candidates.reduce((a, b) => ((lengths[b] as number) > (lengths[a] as number) ? b : a));
    const own = bytes[longest] ?? new Uint8Array();
    return own.subarray(0, reach(narrow, own)).filter((byte) => byte >> 6 !== 2).length;
  }

  async function allowed() {
    const bits = await main.getNextTokenBitmask();
    const isSet = (token: number) => (((bits[token >> 5] ?? 0) >> (token & 31)) & 1) === 1;
    if (narrow) {
      const candidates = [...bytes.keys()].filter(isSet);
      const room = candidates.length > MAX_TRIED ? roomIn(narrow, candidates) : undefined;
      for (const token of candidates) {
        const [own, length] = [bytes[token], lengths[token]];
        const fits = room !== undefined && length ? length <= room : !own || reach(narrow, own) === own.length;
        if (!fits) bits[token >> 5] = (bits[token >> 5] as number) & ~(1 << token);
      }
    }
    if (bits.some(Boolean)) return isSet;
    throw new RangeError("No token of this model can go on with a text that the schema allows.");
  }

  function accept(token: number): void {
    if (main.acceptToken(token) && (!narrow || bytes[token]?.every((byte) => narrow.acceptToken(byte)) !== false))
      return;
    throw new Error(`The grammar refused token ${token}, which it had allowed.`);
  }

  const matcher = { allowed, accept };
  const main = await engine.start(loose ?? exact, matcher);
  const narrow = loose ? await bytewise.start(exact, matcher) : undefined;
  return matcher;
}
