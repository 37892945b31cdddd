// Holds a reply to its response format, and its calls to their tools' schemas, a token at a time.
import type { Tool } from "../../../api.ts";
import { importBeside } from "../../../support/import-script.ts";
import type * as Grammar from "../grammar/matcher.ts";
import type { ChatPipeline } from "../pipeline.ts";
import type { Markup } from "./markup.ts";
import type { Request, Schema } from "./request.ts";

/** Which tokens may come next. Nothing stands for all. */
export type Allowed = ((token: number) => boolean) | undefined;
/** Yields what is allowed, and is then given the token that was chosen. */
export type Constraint<Result = void> = AsyncGenerator<Allowed, Result, number>;

const NO_ARGUMENTS = { type: "object", additionalProperties: false };

/** A call's arguments are always an object, whether or not its schema says so. */
const parametersOf = ({ function: { parameters } }: Tool): Schema =>
  parameters ? { type: "object", ...parameters } : NO_ARGUMENTS;

/** Nothing where the reply is free. `beginsThinking` says whether the prompt ends inside the thinking. */
export async function constraintFor(
  { tokenizer, settings: { stop_tokens: stopTokens }, model }: ChatPipeline,
  { schema, tools: { callable, mustCall, parallel }, thinks }: Request,
  { thinking, calls }: Markup,
  beginsThinking: boolean,
): Promise<Constraint | undefined> {
  const fromTheStart = schema !== undefined || mustCall;
  if (!fromTheStart && !callable.some((tool) => tool.function.strict)) return undefined;
  const { grammarOf, grammarOfTexts, matcherFor } = await importBeside<typeof Grammar>("chat/grammar.js");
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
  const answer = schema === undefined ? undefined : grammarOf(schema, "the response_format's schema");
  const [before, between, after] = calls.json;
  function argumentsOf(tool: Tool): Grammar.Grammar {
    const label = `the parameters of ${tool.function.name}`;
    try {
      return grammarOf(parametersOf(tool), label);
    } catch (error) {
      if (tool.function.strict || !(error instanceof RangeError)) throw error;
      return grammarOf({ type: "object" }, label);
    }
  }
  const heads = new Map(callable.map((tool) => [before + tool.function.name + between, argumentsOf(tool)]));

  async function* exactly(tokens: readonly number[]): Constraint {
    for (const wanted of tokens) yield (token) => token === wanted;
  }

  /** Ends as soon as the text is whole, and returns it. */
  async function* matching(grammar: Grammar.Grammar): Constraint<string> {
    const [matcher, tokens] = [await matcherFor(vocabulary, grammar), [] as number[]];
    for (let allowed = await matcher.allowed(); !stopTokens.some(allowed); allowed = await matcher.allowed()) {
      tokens.push(yield allowed);
      matcher.accept(tokens.at(-1) as number);
    }
    return tokenizer.decode(tokens);
  }

  /** Ends when the model opens a call, other than in its thinking. */
  async function* untilCall(isFirst: boolean): Constraint {
    const [tokens, textOf] = [[] as number[], tokenizer.growingDecoder([thinking.open, thinking.close, calls.open])];
    for (;;) {
      tokens.push(yield undefined);
      const text = textOf(tokens);
      const thought = isFirst && (beginsThinking || text.trimStart().startsWith(thinking.open));
      if ((thought ? text.split(thinking.close).slice(1).join() : text).includes(calls.open)) return;
    }
  }

  /** All that follows its opening. */
  async function* call(): Constraint {
    const written = yield* matching(grammarOfTexts([...heads.keys()]));
    const [, parameters] = [...heads].find(([head]) => head.trim() === written.trim()) as [string, Grammar.Grammar];
    yield* matching(parameters);
    yield* matching(grammarOfTexts([after]));
    if (calls.close) yield* exactly(tokensOf(calls.close));
  }

  /** Calls, and nothing else. The first `begun` tokens of the first one's opening have been written. */
  async function* onlyCalls(begun: number): Constraint {
    const [opening, [lineBreak]] = [tokensOf(calls.open), tokensOf("\n").slice(-1)];
    for (let from = begun; ; ) {
      yield* exactly(opening.slice(from));
      yield* call();
      const next = yield (token) => isStop(token) || (parallel && (token === opening[0] || token === lineBreak));
      from = next === opening[0] ? 1 : 0;
    }
  }

  async function* reply(): Constraint {
    if (!fromTheStart) {
      for (let isFirst = true; ; isFirst = false) {
        yield* untilCall(isFirst);
        yield* call();
        if (!parallel) yield isStop;
      }
    }
    if (thinksFirst) {
      if (!beginsThinking) yield* exactly(tokensOf(thinking.open));
      while ((yield (token) => !isStop(token)) !== endOfThinking);
    }
    if (mustCall || !answer) return yield* onlyCalls(0);
    const [matcher, [opening]] = [await matcherFor(vocabulary, answer), callable.length ? tokensOf(calls.open) : []];
    const first = await matcher.allowed();
    let token = yield (token) => first(token) || token === opening;
    if (!first(token)) return yield* onlyCalls(1);
    for (; ; token = yield await matcher.allowed()) matcher.accept(token);
  }
  return reply();
}
