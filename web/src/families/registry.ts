// Each task's families, by `family` in a base's manifest.
import type { Family } from "./family.ts";
import { klein } from "./flux2/klein.ts";
import type { ImageModel } from "./image-model.ts";
import type { LanguageModel } from "./language-model.ts";
import { llama } from "./llama.ts";

export const LANGUAGE_MODELS: Readonly<Record<string, Family<LanguageModel>>> = {
  llama,
  qwen2: llama,
  qwen3: llama,
};

export const IMAGE_MODELS: Readonly<Record<string, Family<ImageModel>>> = {
  // Since version 1, klein's manifest names it by the type of its text encoder.
  llama: klein,
  qwen2: klein,
  qwen3: klein,
};
