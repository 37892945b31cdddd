// Reads an audio file a piece at a time. Mediabunny takes the container apart, and the browser decodes what is in it.
import { openPart, REMEDY } from "./open-part.ts";
import { type Part, piecesOf } from "./part.ts";
import { readingAhead } from "./read-ahead.ts";
import type { Recording } from "./recording.ts";
import { type Piece, resampled } from "./resample.ts";
import { inputsOf } from "./split.ts";

/** Two pieces hold more than a window, so the next window is decoded while the GPU works on this one. */
const PIECES_AHEAD = 2;

async function* decoded(parts: readonly Part[], name: string): AsyncGenerator<Piece> {
  let seconds = 0;
  try {
    for (const part of parts) {
      for await (const piece of piecesOf(part)) {
        seconds += piece.samples.length / piece.rate;
        yield piece;
      }
    }
  } catch (cause) {
    const problem = seconds
      ? `is damaged: it cannot be decoded past ${Math.floor(seconds)} seconds`
      : "is damaged, or holds a kind of audio that this browser cannot decode";
    throw new Error(`${name} ${problem}. ${REMEDY}`, { cause });
  }
}

export async function openFile(file: Blob): Promise<Recording> {
  const name = (file as File).name ?? "The audio";
  if (file.size === 0) throw new Error(`${name} is empty.`);
  const inputs = await inputsOf(file);
  const close = () => {
    for (const input of inputs) input.dispose();
  };
  try {
    const parts: Part[] = [];
    for (const input of inputs) {
      const part = await openPart(input, file, name);
      if (part) parts.push(part);
    }
    if (!parts.length) throw new Error(`${name} has no sound in it, or is cut short.`);
    const [seconds, pieces] = [parts.reduce((sum, part) => sum + part.seconds, 0), resampled(decoded(parts, name))];
    return { seconds, read: readingAhead(pieces, PIECES_AHEAD), close };
  } catch (error) {
    close();
    throw error;
  }
}
