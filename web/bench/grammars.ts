import { Tokenizer } from "../src/model/tokenizer.ts";
import { grammarOf, matcherFor } from "../src/tasks/chat/grammar/matcher.ts";

interface Given {
  readonly definition: object;
  readonly size: number;
  readonly stopToken: number;
  readonly cases: readonly { readonly schema: object; readonly text: string }[];
}

/** For each case, the time to compile its grammar, and the mean time to find what may follow a token of its text. */
export async function time({ definition, size, stopToken, cases }: Given) {
  const tokenizer = new Tokenizer(definition, {});
  const rows = [];
  for (const { schema, text } of cases) {
    const tokens = tokenizer.encode(text, { specials: false });
    const began = performance.now();
    const matcher = await matcherFor({ tokenizer, size, stopTokens: [stopToken] }, grammarOf(schema, "the schema"));
    const compiled = performance.now();
    for (const token of tokens) {
      if (!(await matcher.allowed())(token)) throw new Error(`The grammar refused a token of ${text}.`);
      matcher.accept(token);
    }
    rows.push({ compile_ms: compiled - began, token_ms: (performance.now() - compiled) / tokens.length });
  }
  return rows;
}
