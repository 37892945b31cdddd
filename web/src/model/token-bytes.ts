// The bytes of one token. The library only decodes whole characters.
import type { Tokenizer as Codec } from "@huggingface/tokenizers";

/** As much of one of the library's decoders as is read here. */
interface Decoder {
  readonly decoders?: readonly Decoder[];
  readonly byte_decoder?: Readonly<Record<string, number>>;
}

const encoder = new TextEncoder();

const byteTableOf = (decoder: Decoder | null): Decoder["byte_decoder"] =>
  decoder?.byte_decoder ?? decoder?.decoders?.map(byteTableOf).find(Boolean);

export function tokenBytes(codec: Codec, token: string, isAdded: boolean): Uint8Array {
  const table = byteTableOf(codec.decoder as Decoder | null);
  if (table) return isAdded ? encoder.encode(token) : Uint8Array.from(token, (letter) => table[letter] ?? 0);
  // SentencePiece's two spellings: of a byte, and of a space.
  const byte = /^<(0x[\dA-F]{2})>$/.exec(token)?.[1];
  return byte ? Uint8Array.of(Number(byte)) : encoder.encode(token.replaceAll("▁", " "));
}
