// Each task's families, by `family` in a base's manifest.
import type { Family } from "./family.ts";
import { klein } from "./flux2/klein.ts";
import type { ImageModel } from "./image-model.ts";
import type { ChatModel } from "./language-model.ts";
import { llama } from "./llama.ts";
import { qwen3Asr } from "./qwen3-asr/qwen3-asr.ts";
import type { SpeechModel } from "./speech-model.ts";
import { whisper } from "./whisper/whisper.ts";

export const LANGUAGE_MODELS: Readonly<Record<string, Family<ChatModel>>> = {
  llama,
  qwen2: llama,
  qwen3: llama,
};

export const SPEECH_MODELS: Readonly<Record<string, Family<SpeechModel>>> = {
  whisper,
  qwen3_asr: qwen3Asr,
};

export const IMAGE_MODELS: Readonly<Record<string, Family<ImageModel>>> = {
  // Since version 1, klein's manifest names it by the type of its text encoder.
  llama: klein,
  qwen2: klein,
  qwen3: klein,
};
