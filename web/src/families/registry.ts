// Each task's families, by `family` in a base's manifest.
import type { Family } from "./family.ts";
import { klein } from "./flux2/klein.ts";
import { gemma4 } from "./gemma4.ts";
import { gpt2 } from "./gpt2.ts";
import type { ImageModel } from "./image-model.ts";
import type { ChatModel } from "./language-model.ts";
import { lfm2 } from "./lfm2.ts";
import { llama } from "./llama.ts";
import { qwen35 } from "./qwen3-5.ts";
import { qwen3Asr } from "./qwen3-asr/qwen3-asr.ts";
import type { SpeechModel } from "./speech-model.ts";
import { whisper } from "./whisper/whisper.ts";
import { zImage } from "./z-image/z-image.ts";

export const LANGUAGE_MODELS: Readonly<Record<string, Family<ChatModel>>> = {
  llama,
  qwen2: llama,
  qwen3: llama,
  mistral: llama,
  ministral: llama,
  ministral3: llama,
  mistral3: llama,
  phi3: llama,
  smollm3: llama,
  granite: llama,
  granitemoehybrid: llama,
  gemma3: llama,
  gemma3_text: llama,
  gemma4,
  gemma4_text: gemma4,
  gemma4_unified: gemma4,
  gemma4_unified_text: gemma4,
  lfm2,
  qwen3_5: qwen35,
  qwen3_5_text: qwen35,
  gpt2,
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
  z_image: zImage,
};
