import type { Model } from "../api.ts";
import { chat } from "./chat/chat.ts";
import { speechToText } from "./speech-to-text/speech-to-text.ts";
import type { Task } from "./task.ts";
import { textToImage } from "./text-to-image/text-to-image.ts";

/** By `pipeline` in site.json. */
export const TASKS: Readonly<Record<Model["pipeline"], Task>> = {
  chat,
  "speech-to-text": speechToText,
  "text-to-image": textToImage,
};
