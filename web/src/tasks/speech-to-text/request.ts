// Checks a call's options against the model, and fills them in from the site's settings.
import type { TranscribeOptions } from "../../api.ts";
import type { SpeechCapabilities } from "../../families/speech-model.ts";
import { oneOf, text, wholeNumber } from "../../support/arguments.ts";

export interface SpeechSettings {
  readonly language: string | null;
  readonly translate: boolean;
  readonly timestamps: boolean;
  /** For each window. */
  readonly max_new_tokens: number;
  readonly stop_tokens: readonly number[];
  readonly suppress_tokens: readonly number[];
  readonly begin_suppress_tokens: readonly number[];
}

export const DETECT = "auto";
const PUBLIC = [
  "audio",
  "language",
  "translate",
  "timestamps",
  "maxNewTokens",
  "onText",
  "onProgress",
  "onWarning",
  "signal",
];
const INTERNAL = ["work", "probe", "measuring", "oneWindow"];

/** By its code or its English name. A region, as in "pt-BR", is ignored. */
function languageCode(given: string, { languages }: SpeechCapabilities): string | undefined {
  const [wanted, codes] = [given.toLowerCase().replace(/[-_].*/, ""), Object.keys(languages)];
  const code = codes.find((code) => code === wanted || languages[code]?.toLowerCase() === wanted);
  if (code || wanted === DETECT || (codes.length === 0 && ["en", "english"].includes(wanted))) return code;
  const known = codes.length ? `It has: ${codes.join(", ")}.` : "It transcribes English only.";
  throw new RangeError(`This model has no language ${JSON.stringify(given)}. ${known}`);
}

export function requestOf(options: TranscribeOptions, settings: SpeechSettings, capabilities: SpeechCapabilities) {
  const unknown = Object.keys(options).find((key) => !PUBLIC.includes(key) && !INTERNAL.includes(key));
  if (unknown) throw new TypeError(`transcribe has no option ${unknown}. It has: ${PUBLIC.join(", ")}.`);
  const request = {
    language: languageCode(text("language", options.language ?? settings.language ?? DETECT), capabilities),
    translate: oneOf("translate", options.translate ?? settings.translate, [true, false]),
    timestamps: oneOf("timestamps", options.timestamps ?? settings.timestamps, [true, false]),
    maxNewTokens: wholeNumber("maxNewTokens", options.maxNewTokens ?? settings.max_new_tokens, { least: 1 }),
  };
  if (request.translate && !capabilities.translates) throw new RangeError("This model cannot translate.");
  if (request.timestamps && !capabilities.has_timestamps) {
    throw new RangeError("This model writes no timestamps. Its segments have the times of its windows.");
  }
  return request;
}

export type Request = ReturnType<typeof requestOf>;
