// Where the browser keeps a training run that has not ended, apart for each site of an origin.
import { createStore } from "idb-keyval";

export const trainingStore = () => createStore("webpack-lora-training", "runs");

/** The trainer keeps the checkpoint, and the page the examples and settings that it was given. */
export const trainingKey = (site: URL, part: "checkpoint" | "request"): string[] => [site.origin + site.pathname, part];
