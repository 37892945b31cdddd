import type { Model } from "../../api.ts";
import { chatView } from "./chat.ts";
import { pictureView } from "./text-to-image/view.ts";
import type { PageHooks, View } from "./view.ts";

export const VIEWS: Readonly<Record<Model["pipeline"], (hooks: PageHooks) => View>> = {
  chat: chatView,
  "text-to-image": pictureView,
};
