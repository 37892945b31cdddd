// The tasks that can be trained. It is apart from registry.ts so that none of this is in the runtime's own script.
import type { Training } from "../train/objective.ts";
import { chatTraining } from "./chat/training.ts";
import { pictureTraining } from "./text-to-image/training.ts";

export const TRAININGS: Readonly<Record<string, Training>> = {
  chat: chatTraining,
  "text-to-image": pictureTraining,
};
