// What a visitor is told when a part of the model that is fetched on demand cannot be had.
import { DownloadError } from "../weights/network.ts";
import { EMBEDDING } from "../weights/on-demand.ts";

export function explainOffline(error: unknown, part: string): unknown {
  if (!(error instanceof DownloadError && error.kind === "passing")) return error;
  const message =
    part === EMBEDDING
      ? "This prompt has words whose part of the model is not stored here, and the server cannot be reached. " +
        "Try again online. To use any words offline, first download the whole model."
      : "Editing and training need the model's picture encoder, which is not stored here, and the server cannot be " +
        "reached. Try again online. It is then kept for use offline.";
  return new Error(message, { cause: error });
}
