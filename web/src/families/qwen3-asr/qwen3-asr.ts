// Qwen3-ASR: a Qwen3 whose prompt has the audio tower's output in place of some tokens' embeddings.
import { sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { Tokenizer } from "../../model/tokenizer.ts";
import { TRANSFORMER_OPS } from "../../ops/tunables.ts";
import type { Family } from "../family.ts";
import type { LanguageModel } from "../language-model.ts";
import { type DecoderConfig, decoderLayout, languageModel } from "../llama.ts";
import { logMel } from "../speech/log-mel.ts";
import type { ParsedTranscript, SpeechCapabilities, SpeechModel } from "../speech-model.ts";
import { audioTower, embedAudio, type TowerConfig } from "./audio-tower.ts";

const BODY = "model.language_model";
/** A reply is "language English", this, and then the transcript. */
const TEXT_MARK = "<asr_text>";

export interface Qwen3AsrConfig extends DecoderConfig, SpeechCapabilities {
  readonly audio: TowerConfig;
  /** Shorter audio is padded to this. */
  readonly least_samples: number;
  /** The chat template's text for one recording. It holds `audio_token` once. */
  readonly prompt: string;
  readonly audio_token: number;
}

/** The same model, with `audio` in place of the embeddings from position `first` on. */
const hearing = (model: LanguageModel, audio: Tensor, first: number): LanguageModel => ({
  ...model,
  grows: false,
  startSequence(context, capacity) {
    const sequence = model.startSequence(context, capacity);
    let position = 0;
    return {
      predict(context, embeddings, logitRows) {
        const from = Math.max(position, first);
        const rows = Math.min(position + embeddings.rows, first + audio.rows) - from;
        if (rows > 0)
          context.ops.copy(sliceRows(audio, from - first, rows), sliceRows(embeddings, from - position, rows));
        position += embeddings.rows;
        return sequence.predict(context, embeddings, logitRows);
      },
      truncate(length) {
        position = length;
        return sequence.truncate(length);
      },
      dispose: sequence.dispose,
    };
  },
});

/** As in transformers, a reply that never has the mark is all transcript. */
export function readReply(
  tokenizer: Tokenizer,
  config: Qwen3AsrConfig,
  tokens: readonly number[],
  complete: boolean,
): ParsedTranscript {
  const mark = tokens.indexOf(tokenizer.encode(TEXT_MARK, { specials: false })[0] as number);
  const name = mark < 0 ? undefined : /^\s*language (\w+)/.exec(tokenizer.decode(tokens.slice(0, mark)))?.[1];
  return {
    phrases: mark < 0 && !complete ? [] : [{ tokens: tokens.slice(mark + 1) }],
    language: Object.keys(config.languages).find((code) => config.languages[code] === name),
  };
}

export const qwen3Asr: Family<SpeechModel, Qwen3AsrConfig> = {
  tunedOps: TRANSFORMER_OPS,
  // The tower names its attention's layers as the decoder does, so the same stacks serve both.
  layout: (config) => decoderLayout(config, BODY),
  build(parts) {
    const { gpu, weights, tokenizer, config } = parts;
    const [tower, decoder] = [audioTower(weights, config.audio), languageModel(parts, BODY)];
    return {
      capabilities: config,
      async encode(context, samples, { language }) {
        const features = logMel(samples, Math.max(samples.length, config.least_samples), config.audio.mel_bands);
        await context.probe?.record("features", features, config.audio.mel_bands);
        const embedded = await embedAudio(context, tower, features);
        const audio = context.ops.copy(embedded, gpu.persistent(embedded.rows, embedded.cols));

        const opening = language === undefined ? "" : `language ${config.languages[language]}${TEXT_MARK}`;
        const prompt = tokenizer.encode(config.prompt + opening, { specials: false });
        const first = prompt.indexOf(config.audio_token);
        return {
          decoder: hearing(decoder, audio, first),
          prompt: prompt.toSpliced(first, 1, ...Array(audio.rows).fill(config.audio_token)),
          // Where there is none, it writes "language None" and no text.
          lacksSpeech: false,
          suppressed: [],
          read: (tokens, complete) =>
            opening ? { phrases: [{ tokens: [...tokens] }], language } : readReply(tokenizer, config, tokens, complete),
          dispose: () => gpu.destroyBuffers([audio.buffer]),
        };
      },
    };
  },
};
