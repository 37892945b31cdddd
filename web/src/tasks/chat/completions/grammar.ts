// Which tokens keep a text within a JSON schema or a pattern. It is a script of its own, loaded when a request needs it.
import { type ResponseFormat, StructuredOutputProcessor } from "@huggingface/transformers-structured-output";
import type { Tokenizer } from "../../../model/tokenizer.ts";
import type { Schema } from "./request.ts";

export interface Vocabulary {
  readonly tokenizer: Pick<Tokenizer, "bytesOf">;
  /** How many logits the model has. */
  readonly size: number;
  readonly stopTokens: readonly number[];
}

/** Is given the text's tokens so far, one more each time. A stop token is allowed where the text may end. */
export type Matcher = (tokens: readonly number[]) => (token: number) => boolean;

interface Processor {
  _call(tokens: readonly (readonly number[])[], logits: { data: Float32Array; dims: number[] }): void;
}

interface Source {
  readonly tokens: readonly ArrayLike<number>[];
  readonly eosTokenId: number | undefined;
  readonly specialTokenIds: readonly number[];
}

/** The library keeps its tables for as long as it is given the same object. */
const sources = new WeakMap<object, Source>();

function sourceOf({ tokenizer, size, stopTokens }: Vocabulary): Source {
  if (!sources.has(tokenizer)) {
    const bytes = Array.from({ length: size }, (_, id) =>
      stopTokens.includes(id) ? undefined : tokenizer.bytesOf(id),
    );
    sources.set(tokenizer, {
      tokens: bytes.map((each) => each ?? []),
      eosTokenId: stopTokens[0],
      specialTokenIds: bytes.flatMap((each, id) => (each?.length ? [] : [id])),
    });
  }
  return sources.get(tokenizer) as Source;
}

/** Throws at a keyword that the library cannot enforce. */
export function matcherFor(vocabulary: Vocabulary, rule: Schema | RegExp): Matcher {
  const source = sourceOf(vocabulary);
  const [size, { stopTokens }] = [source.tokens.length, vocabulary];
  const format =
    rule instanceof RegExp ? { type: "regex", regex: rule.source } : { type: "json_schema", json_schema: rule };
  const processors = new StructuredOutputProcessor(source, format as ResponseFormat);
  const [processor] = processors as unknown as [Processor];
  return (tokens) => {
    const data = new Float32Array(size);
    processor._call([tokens], { data, dims: [1, size] });
    return (token) => data[stopTokens.includes(token) ? (stopTokens[0] as number) : token] === 0;
  };
}
