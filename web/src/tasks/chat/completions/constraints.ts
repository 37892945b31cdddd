// Holds a reply to its response format, and its calls to their tools' schemas, a token at a time.
import type { Tool } from "../../../api.ts";
import { importBeside } from "../../../support/import-script.ts";
import type { Parts } from "../parts.ts";
import type * as Grammar from "./grammar.ts";
import type { Markup } from "./markup.ts";
import type { Request, Schema } from "./request.ts";

/** Which tokens may come next. Nothing stands for all. */
export type Allowed = ((token: number) => boolean) | undefined;
/** Yields what is allowed, and is then given the token that was chosen. */
export type Constraint<Result = void> = Generator<Allowed, Result, number>;

const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const parametersOf = ({ function: { parameters } }: Tool): Schema => ({
  type: "object",
  ...(parameters ?? { additionalProperties: false }),
});

/** Nothing where the reply is free. `beginsThinking` says whether the prompt ends inside the thinking. */
export async function constraintFor(
  { tokenizer, settings: { stop_tokens: stopTokens }, model }: Parts,
  { schema, tools: { callable, mustCall, parallel }, thinks }: Request,
  { thinking, calls }: Markup,
  beginsThinking: boolean,
): Promise<Constraint | undefined> {
  const fromTheStart = schema !== undefined || mustCall;
  if (!fromTheStart && !callable.some((tool) => tool.function.strict)) return undefined;
  const { matcherFor } = await importBeside<typeof Grammar>("chat/grammar.js");
  const vocabulary = { tokenizer, size: model.vocabulary, stopTokens };
  const tokensOf = (text: string) => tokenizer.encode(text, { specials: false });
  const isStop = (token: number) => stopTokens.includes(token);
  const [endOfThinking, ...more] = tokensOf(thinking.close);
  const thinksFirst = beginsThinking || (fromTheStart && thinks === true);

  if (!stopTokens.length) throw new Error("This model has no token that ends a reply, which a grammar needs.");
  if (fromTheStart && thinksFirst && more.length) {
    throw new RangeError("This model has no token that ends its thinking, so it cannot think before JSON.");
  }
  if (schema !== undefined && callable.length && !mustCall && calls.bare) {
    throw new RangeError("This model's calls look like any other JSON. Give it tools or a response_format, not both.");
  }
  // Now, so that a schema that cannot be enforced is refused before any work.
  const answer = schema === undefined ? undefined : matcherFor(vocabulary, schema);
  for (const tool of callable) matcherFor(vocabulary, parametersOf(tool));

  function* exactly(tokens: readonly number[]): Constraint {
    for (const wanted of tokens) yield (token) => token === wanted;
  }

  /** Ends as soon as the text is whole, and returns it. */
  function* matching(rule: Schema | RegExp): Constraint<string> {
    const [matcher, tokens] = [matcherFor(vocabulary, rule), [] as number[]];
    for (let allowed = matcher(tokens); !allowed(stopTokens[0] as number); allowed = matcher(tokens)) {
      tokens.push(yield allowed);
    }
    return tokenizer.decode(tokens);
  }

  function* until(marker: string, allowed?: Allowed): Constraint {
    const tokens: number[] = [];
    while (!tokenizer.decode(tokens.slice(-marker.length), [marker]).includes(marker)) tokens.push(yield allowed);
  }

  /** All that follows its opening. */
  function* call(): Constraint {
    const [before, between, after] = calls.json;
    const names = callable.map((tool) => escaped(tool.function.name)).join("|");
    const head = yield* matching(new RegExp(`\\s?${escaped(before.trim())}(${names})${escaped(between)}`));
    yield* matching(parametersOf(callable.find((tool) => head.endsWith(`"${tool.function.name}${between}`)) as Tool));
    yield* matching(new RegExp(escaped(after.trim())));
    if (calls.close) yield* exactly(tokensOf(after.slice(after.trim().length) + calls.close));
  }

  /** Calls, and nothing else. The first `begun` tokens of the first one's opening have been written. */
  function* onlyCalls(begun: number): Constraint {
    const [opening, [lineBreak]] = [tokensOf(calls.open), tokensOf("\n").slice(-1)];
    for (let from = begun; ; ) {
      yield* exactly(opening.slice(from));
      yield* call();
      const next = yield (token) => isStop(token) || (parallel && (token === opening[0] || token === lineBreak));
      from = next === opening[0] ? 1 : 0;
    }
  }

  function* reply(): Constraint {
    if (!fromTheStart) {
      for (;;) {
        yield* until(calls.open);
        yield* call();
      }
    }
    if (thinksFirst) {
      if (!beginsThinking) yield* exactly(tokensOf(thinking.open));
      while ((yield (token) => !isStop(token)) !== endOfThinking);
    }
    if (mustCall || !answer) return yield* onlyCalls(0);
    const [tokens, [opening]] = [[] as number[], callable.length ? tokensOf(calls.open) : []];
    const first = answer(tokens);
    tokens.push(yield (token) => first(token) || token === opening);
    if (!first(tokens[0] as number)) return yield* onlyCalls(1);
    for (;;) tokens.push(yield answer(tokens));
  }
  return reply();
}
