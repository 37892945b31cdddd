// Where @huggingface/tokenizers splits text otherwise than the Rust library that transformers uses, this corrects it.
// Most of it comes from JavaScript's white space, which has U+FEFF and lacks U+0085.
import { Tokenizer as Codec } from "@huggingface/tokenizers";

/** A pre-tokenizer, as tokenizer.json has it. */
interface Step {
  readonly type: string;
  readonly pretokenizers?: readonly Step[];
  readonly [setting: string]: unknown;
}

interface Definition {
  readonly pre_tokenizer?: Step | null;
  readonly added_tokens?: readonly {
    readonly id: number;
    readonly content: string;
    readonly special?: boolean;
    readonly normalized?: boolean;
    readonly lstrip?: boolean;
    readonly rstrip?: boolean;
  }[];
}

const GPT2_WORDS = String.raw`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`;

/** The library does translate the patterns that a definition spells out. */
const split = (Regex: string): Step => ({ type: "Split", pattern: { Regex }, behavior: "Isolated", invert: false });
const sequence = (...pretokenizers: Step[]): Step => ({ type: "Sequence", pretokenizers });

function spelledOut(step: Step): Step {
  if (step.pretokenizers) return sequence(...step.pretokenizers.map(spelledOut));
  if (step.type === "Digits") return split(step.individual_digits ? "\\p{N}" : "\\p{N}+");
  if (step.type === "Metaspace" && step.split !== false) return sequence(step, split("▁[^▁]*"));
  if (step.type === "ByteLevel" && step.use_regex !== false && !step.add_prefix_space) {
    return sequence(split(GPT2_WORDS), { ...step, use_regex: false });
  }
  return step;
}

/** As much of one of the library's decoders as is changed here. */
interface Decoder {
  readonly decoders?: readonly Decoder[];
  text_decoder?: TextDecoder;
}

function keepByteOrderMarks(decoder: Decoder | null): void {
  if (decoder?.text_decoder) decoder.text_decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  for (const part of decoder?.decoders ?? []) keepByteOrderMarks(part);
}

export function correctedCodec(definition: Definition, config: object): Codec {
  const { pre_tokenizer: step, added_tokens: added = [] } = definition;
  const stripping = new Map(added.filter((token) => !token.normalized).map((token) => [token.content, token]));
  const added_tokens = added.map((token) => (token.normalized ? token : { ...token, lstrip: false, rstrip: false }));
  const codec = new Codec({ ...definition, pre_tokenizer: step ? spelledOut(step) : null, added_tokens }, config);
  keepByteOrderMarks(codec.decoder as Decoder | null);
  for (const { id, content, normalized, special } of added) {
    // It decodes to all that it stands for, which under SentencePiece begins with a space.
    if (normalized && !special && codec.normalizer && codec.model) codec.model.vocab[id] = codec.normalizer(content);
  }

  // The library declares this private. It parts a text into added tokens and what lies between them.
  const splitter = (codec as unknown as { splitter_unnormalized: { split(text: string): string[] } })
    .splitter_unnormalized;
  const splitUsually = splitter.split.bind(splitter);
  splitter.split = (text) =>
    splitUsually(text).map((part, i, parts) => {
      const begun = stripping.get(parts[i - 1] ?? "")?.rstrip ? part.replace(/^\p{White_Space}+/u, "") : part;
      return stripping.get(parts[i + 1] ?? "")?.lstrip ? begun.replace(/\p{White_Space}+$/u, "") : begun;
    });
  return codec;
}
