import { importBeside } from "../support/import-script.ts";

export const SAMPLE_RATE = 16000;
/** Only a speech site has it. */
export const AUDIO_SCRIPT = "webpack-lora-audio.js";
const PIECE_SAMPLES = 30 * SAMPLE_RATE;

/** Mono audio at 16 kHz. It is read once, a piece at a time, so that a long one is never in memory whole. */
export interface Recording {
  /** As far as its file tells. */
  readonly seconds: number;
  /** Gives undefined at the end. */
  read(): Promise<Float32Array | undefined>;
  close(): void;
}

/** `audio` is a Blob, samples, or a recording that is open already. */
export async function openRecording(audio: unknown): Promise<Recording> {
  if (audio instanceof Blob) {
    const script = await importBeside<typeof import("./file.ts")>(AUDIO_SCRIPT);
    return script.openFile(audio);
  }
  if (typeof (audio as Recording | undefined)?.read === "function") return audio as Recording;
  if (!(audio instanceof Float32Array)) throw new TypeError("audio must be a Blob, or a Float32Array at 16 kHz.");
  if (audio.length === 0) throw new RangeError("The audio is empty.");
  let next = 0;
  return {
    seconds: audio.length / SAMPLE_RATE,
    async read() {
      next += PIECE_SAMPLES;
      return next - PIECE_SAMPLES < audio.length ? audio.slice(next - PIECE_SAMPLES, next) : undefined;
    },
    close() {},
  };
}

export function joinSamples(pieces: readonly Float32Array[]): Float32Array {
  const joined = new Float32Array(pieces.reduce((sum, { length }) => sum + length, 0));
  let filled = 0;
  for (const piece of pieces) {
    joined.set(piece, filled);
    filled += piece.length;
  }
  return joined;
}
