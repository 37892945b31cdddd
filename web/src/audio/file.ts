// Reads an audio file a piece at a time. Mediabunny takes the container apart, and the browser decodes what is in it.
import { ADTS, BlobSource, FLAC, Input, MATROSKA, MP3, MP4, OGG, QTFF, WAVE, WEBM } from "mediabunny";
import { editsOf, WHOLE_TRACK } from "./edit-list.ts";
import { chainedParts } from "./ogg-chain.ts";
import { type Part, piecesOf } from "./part.ts";
import { readingAhead } from "./read-ahead.ts";
import type { Recording } from "./recording.ts";
import { type Piece, resampled } from "./resample.ts";

const FORMATS = [MP4, QTFF, MATROSKA, WEBM, WAVE, OGG, FLAC, MP3, ADTS];
const REMEDY = "Save it again as MP3, FLAC or uncompressed WAV.";
/** Enough for a few frames at any bit rate. */
const MP3_TAIL_BYTES = 8192;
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

async function openPart(input: Input, file: Blob, name: string): Promise<Part> {
  const unreadable = (cause: unknown) =>
    Promise.reject(new Error(`${name} is not audio that can be read here. ${REMEDY}`, { cause }));
  const track = await input.getPrimaryAudioTrack().catch(unreadable);
  if (!track) throw new Error(`${name} has no sound that can be read here.`);
  if (!(await track.canDecode())) {
    throw new Error(`This browser cannot decode the ${track.codec ?? "kind of"} audio in ${name}. ${REMEDY}`);
  }
  const format = await input.getFormat();
  const edits = format === MP4 || format === QTFF ? await editsOf(file, track.id).catch(unreadable) : WHOLE_TRACK;
  const last = await track.computeDuration().catch(unreadable);
  const end = edits.reduce((end, { from, to, delay }) => (from < last ? Math.min(to, last) + delay : end), 0);
  const start = Math.max(0, await input.getFirstTimestamp().catch(unreadable));
  if (!(end > start)) throw new Error(`${name} has no sound in it.`);
  return { track, edits, start, seconds: end - start };
}

/** Where MP3s of two sample rates were joined, Mediabunny stops at the join with no error. */
async function changesRate(file: Blob, { track }: Part): Promise<boolean> {
  if ((await track.input.getFormat()) !== MP3) return false;
  const tail = new Input({ source: new BlobSource(file.slice(-MP3_TAIL_BYTES)), formats: [MP3] });
  const last = await tail.getPrimaryAudioTrack().catch(() => null);
  const changes = last !== null && last.sampleRate !== track.sampleRate;
  tail.dispose();
  return changes;
}

/**
 * A recorder that is interrupted leaves a WAV whose header says that it is empty. Mediabunny reads on to the file's end
 * only if the size in the header is zero.
 */
async function withoutStaleSize(file: Blob): Promise<Blob> {
  if ((await file.slice(0, 4).text()) !== "RIFF") return file;
  return new Blob(["RIFF", new Uint32Array(1), file.slice(8)]);
}

export async function openFile(file: Blob): Promise<Recording> {
  const name = (file as File).name ?? "The audio";
  if (file.size === 0) throw new Error(`${name} is empty.`);
  const inputs = (await chainedParts(await withoutStaleSize(file))).map(
    (part) => new Input({ source: new BlobSource(part), formats: FORMATS }),
  );
  const close = () => {
    for (const input of inputs) input.dispose();
  };
  try {
    const parts: Part[] = [];
    for (const input of inputs) parts.push(await openPart(input, file, name));
    if (await changesRate(file, parts[0] as Part))
      throw new Error(`${name} joins recordings of different sample rates. Give them one at a time.`);
    const [seconds, pieces] = [parts.reduce((sum, part) => sum + part.seconds, 0), resampled(decoded(parts, name))];
    return { seconds, read: readingAhead(pieces, PIECES_AHEAD), close };
  } catch (error) {
    close();
    throw error;
  }
}
