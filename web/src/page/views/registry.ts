import type { Model } from "../../api.ts";
import { chatView } from "./chat/view.ts";
import { speechView } from "./speech-to-text/view.ts";
import { pictureView } from "./text-to-image/view.ts";
import type { PageHooks, View } from "./view.ts";

export const VIEWS: Readonly<Record<Model["pipeline"], (hooks: PageHooks) => View>> = {
  chat: chatView,
  "speech-to-text": speechView,
  "text-to-image": pictureView,
};
