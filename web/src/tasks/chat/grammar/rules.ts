// The rules of a grammar that is being written, with the forms of repetition that XGrammar matches quickly.
import { anySpelling, MAX_REPEATS, notInlined, type Spelling, withAlternativesApart } from "./ebnf.ts";

export class Rules {
  private readonly lines: string[] = [];
  /** These are left as they are written. No two of a loop's alternatives begin alike. */
  private readonly loops: string[] = [];
  private readonly names = new Map<string, string>();

  define(name: string, body: string): void {
    this.lines.push(`${name} ::= ${body}`);
  }

  /** The name of a rule with this body. */
  named(body: string): string {
    return this.once(body, (name) => this.define(name, body));
  }

  /**
   * One character, if it has any spelling. When the library looks past the end of a rule, it misreads a
   * class of bytes above 127. So those are kept in a rule of their own, which it does not inline.
   */
  oneCharacter(spellings: readonly Spelling[]): string | undefined {
    const body = anySpelling(spellings);
    return body && /\\x[89a-f]/.test(body) ? this.named(notInlined(body)) : body;
  }

  /**
   * Any number of a character. The library judges a token in advance only if it stays within the rule where it begins.
   * Otherwise it tries most of the vocabulary at each step.
   */
  loop(spellings: readonly Spelling[]): string {
    const ways = spellings.map(([first, rest]) => (rest ? `${first} ${this.named(rest)}` : first));
    return this.once(`loop ${ways}`, (name) =>
      this.loops.push(`${name} ::= "" | ${ways.map((way) => `${way} ${name}`).join(" | ")}`),
    );
  }

  /**
   * From `least` to `most` of an item, and then `end`. The library's own repetition is ambiguous, and it tracks every
   * way to read the text so far. This one halves the count, so there is one way, in few rules.
   */
  counted(item: string, least: number, most: number, end: string): string {
    const name = this.named(item);
    const rest = most < MAX_REPEATS ? this.atMost(name, most - least, end) : `${name}* ${end}`;
    return `${this.exactly(name, Math.min(least, MAX_REPEATS))} ${rest}`;
  }

  /** As the library reads them, along with the `shared` rules that they refer to. */
  toText(shared: readonly string[]): string {
    return [...withAlternativesApart([...this.lines, ...shared]), ...this.loops].join("\n");
  }

  private exactly(item: string, count: number): string {
    if (count < 2) return count ? item : '""';
    const half = this.exactly(item, count >> 1);
    return this.named(`${half} ${half} ${count % 2 ? item : ""}`);
  }

  private atMost(item: string, count: number, end: string): string {
    if (!count) return end;
    const half = (count + 1) >> 1;
    const [fewer, enough] = [this.atMost(item, half - 1, end), this.exactly(item, half)];
    // The two alternatives cover an odd count. An even one needs a third.
    return this.named(`${fewer} | ${enough} ${fewer}${count % 2 ? "" : ` | ${enough} ${enough} ${end}`}`);
  }

  private once(key: string, write: (name: string) => void): string {
    if (!this.names.has(key)) {
      this.names.set(key, `rule${this.names.size}`);
      write(this.names.get(key) as string);
    }
    return this.names.get(key) as string;
  }
}
