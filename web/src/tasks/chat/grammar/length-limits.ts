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

interface Context {
  /** Whether the text so far ends in a backslash that begins an escape. */
  readonly afterBackslash: boolean;
  readonly lengthsChoosePatterns: boolean;
}

/** A character that is only begun counts too. */
const charactersIn = (bytes: Uint8Array): number => bytes.reduce((count, byte) => count + Number(byte >> 6 !== 2), 0);

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

/** Whether it can go in any string, and only lengthens it. Its last character may be unfinished. */
function isPlain(bytes: Uint8Array): boolean {
  const finished = decoder.decode(bytes, { stream: true });
  // This drops the unfinished character.
  decoder.decode();
  return !/["\\\uFFFD]/.test(finished) && bytes.every((byte) => byte >= 0x20);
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
  private readonly plainMask: Int32Array;
  private readonly others: Token[] = [];

  constructor(vocabulary: readonly (Uint8Array | undefined)[]) {
    for (const [id, bytes] of vocabulary.entries()) {
      if (bytes?.length && isPlain(bytes)) this.plain.push({ id, bytes, characters: charactersIn(bytes) });
      else if (bytes?.length) this.others.push({ id, bytes });
    }
    this.plain.sort((a, b) => b.characters - a.characters);
    const mask = new Int32Array(Math.ceil(vocabulary.length / 32));
    for (const { id } of this.plain) mask[id >> 5] = (mask[id >> 5] as number) | (1 << id);
    this.plainMask = mask;
  }

  /**
   * Changes `mask`. `bytewise` follows the grammar with its limits, and its tokens are single bytes. While a limited
   * string has room, a token that is too long for it goes even if another branch's constant allows it. Shorter ones still spell it.
   */
  apply(mask: Int32Array, bytewise: GrammarMatcher, context: Context): void {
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

    const room = this.roomInString(mask, bytewise, context);
    tryEach(this.others);
    // A string that is full under one branch of the schema may go on under another.
    if (!room) tryEach(this.plain);
    // A token that is too long for one branch may fit another's pattern.
    else if (context.lengthsChoosePatterns) tryEach(this.plain.filter(({ characters }) => characters > room));
    else {
      for (const { id, characters } of this.plain) {
        if (characters <= room) break;
        remove(id);
      }
    }
  }

  /** How many characters the mask's plain tokens may have, or 0 where each must be tried. */
  private roomInString(mask: Int32Array, bytewise: GrammarMatcher, context: Context): number {
    const allowed: PlainToken[] = [];
    this.plain.some((token) => isInMask(mask, token.id) && allowed.push(token) > MAX_TRIED);
    if (allowed.length <= MAX_TRIED) return 0;
    const { bytes, characters } = allowed[0] as PlainToken;
    // Another branch's pattern or constant may fit any real token. None allows this escape, so it finds the room for any text.
    const slashes = encoder.encode("\\/".repeat(characters));
    if (this.plainMask.every((word, i) => ((mask[i] as number) & word) === word)) return reach(bytewise, slashes) >> 1;
    if (context.afterBackslash) return (reach(bytewise, slashes.subarray(1)) + 1) >> 1;
    if (context.lengthsChoosePatterns) return 0;
    // This is a pattern, which allows the longest token but for a limit on its length.
    return charactersIn(bytes.subarray(0, reach(bytewise, bytes)));
  }
}
