// XGrammar, which finds the tokens that a grammar allows next.
import { type CompiledGrammar, GrammarCompiler, GrammarMatcher, TokenizerInfo } from "@mlc-ai/web-xgrammar";

const MAX_KEPT = 32;

/** The library's objects lie in WebAssembly's memory, which no garbage collector sees. */
const owners = new FinalizationRegistry<{ dispose(): void }>((held) => held.dispose());

/** Two calls at once would each start the library anew, and their objects could not meet. */
let lastMade: Promise<unknown> = Promise.resolve();

/** For one vocabulary. */
export class Engine {
  private readonly kept = new Map<string, CompiledGrammar>();
  private readonly compiler: Promise<GrammarCompiler>;

  /** A token that has no bytes is never allowed, unless it is a stop token. */
  constructor(tokens: readonly (Uint8Array | undefined)[], stopTokens: readonly number[]) {
    // The library takes bytes wherever it takes a string.
    const words = tokens.map((bytes) => bytes ?? "") as string[];
    this.compiler = lastMade.then(async () => {
      const info = await TokenizerInfo.createTokenizerInfo(words, "raw", false, words.length, [...stopTokens]);
      const compiler = await GrammarCompiler.createGrammarCompiler(info, false);
      for (const held of [info, compiler]) owners.register(this, held);
      return compiler;
    });
    lastMade = this.compiler.catch(() => {});
  }

  /** It lasts as long as `owner` does. */
  async start(grammar: string, owner: object): Promise<GrammarMatcher> {
    const { kept } = this;
    const compiled = kept.get(grammar) ?? (await (await this.compiler).compileGrammar(grammar));
    const matcher = await GrammarMatcher.createGrammarMatcher(compiled, undefined, false, -1);
    owners.register(owner, matcher);
    kept.delete(grammar);
    kept.set(grammar, compiled);
    for (const [text, oldest] of [...kept].slice(0, -MAX_KEPT)) if (kept.delete(text)) oldest.dispose();
    return matcher;
  }
}
