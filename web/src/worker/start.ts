import { startWorker } from "../support/start-worker.ts";

const HERE = new URL(import.meta.url);

/** The npm package has its own version of this file. */
export const startModelWorker = (): Worker => startWorker(new URL(`webpack-lora-worker.js${HERE.search}`, HERE));
