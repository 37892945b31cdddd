// The library would try the whole vocabulary at each position of a string whose length is limited, which takes seconds.
// So it follows a grammar without the limits, and this takes the tokens that break one out of its mask.
import type { GrammarMatcher } from "@mlc-ai/web-xgrammar";

/** A mask allows more tokens than this only inside a string. */
const MAX_TRIED = 2000;

export const isInMask = (mask: Int32Array, token: number): boolean =>
  (((mask[token >> 5] ?? 0) >> (token & 31)) & 1) === 1;

interface Token {
  readonly id: number;
  readonly bytes: Uint8Array;
}

interface PlainToken extends Token {
  readonly characters: number;
}

/** A character that is only begun counts too. */
const charactersIn = (bytes: Uint8Array): number => bytes.reduce((count, byte) => count + Number(byte >> 6 !== 2), 0);

const decoder = new TextDecoder();

/** Whether all that it can do to a string is to lengthen it. Its last character may be unfinished. */
function isPlain(bytes: Uint8Array): boolean {
  const finished = decoder.decode(bytes, { stream: true });
  // This drops the unfinished character.
  decoder.decode();
  return !/["\\\uFFFD]/.test(finished);
}

/** How many of the bytes the matcher could take next. It is left as it was. */
function reach(bytewise: GrammarMatcher, bytes: ArrayLike<number>): number {
  let taken = 0;
  while (taken < bytes.length && bytewise.acceptToken(bytes[taken] as number)) taken++;
  if (taken) bytewise.rollBack(taken);
  return taken;
}

/** For one vocabulary. */
export class LengthLimits {
  /** The longest come first. */
  private readonly plain: PlainToken[] = [];
  private readonly others: Token[] = [];

  constructor(vocabulary: readonly (Uint8Array | undefined)[]) {
    for (const [id, bytes] of vocabulary.entries()) {
      if (bytes && isPlain(bytes)) this.plain.push({ id, bytes, characters: charactersIn(bytes) });
      else if (bytes) this.others.push({ id, bytes });
    }
    this.plain.sort((a, b) => b.characters - a.characters);
  }

  /** Changes `mask`. `bytewise` follows the grammar with its limits, and its tokens are single bytes. */
  apply(mask: Int32Array, bytewise: GrammarMatcher): void {
    const remove = (id: number) => {
      mask[id >> 5] = (mask[id >> 5] as number) & ~(1 << id);
    };
    const mayComeFirst: boolean[] = [];
    function tryEach(tokens: readonly Token[]): void {
      for (const { id, bytes } of tokens) {
        if (!isInMask(mask, id)) continue;
        const first = bytes[0] as number;
        mayComeFirst[first] ??= reach(bytewise, [first]) === 1;
        if (!mayComeFirst[first] || reach(bytewise, bytes) < bytes.length) remove(id);
      }
    }

    const room = this.roomInString(mask, bytewise);
    tryEach(this.others);
    // A string that is full under one branch of the schema may go on under another.
    if (!room) tryEach(this.plain);
    else {
      for (const { id, characters } of this.plain) {
        if (characters <= room) break;
        remove(id);
      }
    }
  }

  /**
   * How many characters of the mask's longest token fit, since only a limit on length can cut that short.
   * It is 0 where the mask has so few tokens that each can be tried.
   */
  private roomInString(mask: Int32Array, bytewise: GrammarMatcher): number {
    const allowed: Token[] = [];
    this.plain.some((token) => isInMask(mask, token.id) && allowed.push(token) > MAX_TRIED);
    if (allowed.length <= MAX_TRIED) return 0;
    const { bytes } = allowed[0] as Token;
    return charactersIn(bytes.subarray(0, reach(bytewise, bytes)));
  }
}
