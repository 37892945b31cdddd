// Cuts a file into parts, each of which Mediabunny reads to its end.
import { ADTS, BlobSource, FLAC, Input, MATROSKA, MP3, MP4, OGG, QTFF, WAVE, WEBM } from "mediabunny";
import { adtsHeader, frameRuns, mp3Header } from "./frame-runs.ts";
import { chainedParts } from "./ogg-chain.ts";

const FORMATS = [MP4, QTFF, MATROSKA, WEBM, WAVE, OGG, FLAC, MP3, ADTS];
/** For all of a file's parts together. */
const CACHE_BYTES = 2 ** 23;

const inputOf = (part: Blob, maxCacheSize = CACHE_BYTES) =>
  new Input({ source: new BlobSource(part, { maxCacheSize }), formats: FORMATS });

async function partsOf(file: Blob): Promise<Blob[]> {
  const signature = await file.slice(0, 4).text();
  // A recorder that is interrupted leaves a header which says that the file is empty. Zero says that it is unknown.
  if (signature === "RIFF") return [new Blob([signature, new Uint32Array(1), file.slice(8)])];
  const whole = inputOf(file);
  const format = await whole.getFormat().catch(() => undefined);
  whole.dispose();
  if (format === OGG) return chainedParts(file);
  if (format === ADTS) return frameRuns(file, adtsHeader);
  // Some taggers leave more padding than Mediabunny looks past.
  if (format === MP3 || (!format && signature.startsWith("ID3"))) return frameRuns(file, mp3Header);
  return [file];
}

export async function inputsOf(file: Blob): Promise<Input[]> {
  const parts = await partsOf(file);
  return parts.map((part) => inputOf(part, CACHE_BYTES / parts.length));
}
