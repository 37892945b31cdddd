// Where the browser keeps a training run that has not ended, apart for each site of an origin.
import { storeIn } from "../support/database.ts";

export const trainingStore = storeIn("webpack-lora-training", "runs");

/** The trainer keeps the checkpoint, and the page the examples and settings that it was given. */
export const trainingKey = (site: URL, part: "checkpoint" | "request"): string[] => [site.origin + site.pathname, part];
