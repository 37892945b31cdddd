// What the speech-to-text task asks of a family.
import type { ForwardContext } from "../model/context.ts";
import type { TimestampTokens } from "../ops/ops.ts";
import type { LanguageModel } from "./language-model.ts";

/** The part of a base's config that every speech family has. */
export interface SpeechCapabilities {
  /** The English name of each language that can be asked for, by its code. */
  readonly languages: Readonly<Record<string, string>>;
  readonly translates: boolean;
  readonly has_timestamps: boolean;
  /** The longest stretch of audio that is encoded at once. */
  readonly window_samples: number;
}

export interface SpeechRequest {
  /** A code. Without one, the model detects it. */
  readonly language: string | undefined;
  /** The one that was detected in an earlier window, for a model that keeps to one. */
  readonly earlierLanguage: string | undefined;
  readonly translate: boolean;
  readonly timestamps: boolean;
  /** Asks a model that can tell whether the window has any speech. */
  readonly mayLackSpeech: boolean;
}

export interface SpeechModel {
  readonly capabilities: SpeechCapabilities;
  /** samples: one window, at 16 kHz */
  encode(context: ForwardContext, samples: Float32Array, request: SpeechRequest): Promise<EncodedWindow>;
}

/** A window of audio on the GPU, and the way to have its text written. */
export interface EncodedWindow {
  /** It attends to the window. */
  readonly decoder: LanguageModel;
  readonly prompt: readonly number[];
  readonly lacksSpeech: boolean;
  /** Present where the decoder is to write timestamps. */
  readonly timestamps?: TimestampTokens | undefined;
  /** Tokens that this request rules out. */
  readonly suppressed: readonly number[];
  /** What the decoder's tokens say. Until they are `complete`, later ones may add to it and never take from it. */
  read(tokens: readonly number[], complete: boolean): ParsedTranscript;
  dispose(): void;
}

/** Times are seconds from the window's start, where the model gives any. */
export interface Phrase {
  start?: number;
  end?: number;
  readonly tokens: number[];
}

export interface ParsedTranscript {
  readonly phrases: readonly Phrase[];
  readonly language: string | undefined;
  /** The time from which the model has left the audio for the next window. */
  readonly resumeAt?: number | undefined;
}
