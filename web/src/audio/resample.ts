// Has the browser resample audio of any length to 16 kHz.
import { joinSamples, SAMPLE_RATE } from "./recording.ts";

export interface Piece {
  readonly rate: number;
  readonly samples: Float32Array;
}

/** Whole seconds begin on a sample at both rates. Each stretch is given one more on either side, so there is no seam. */
const STRETCH_SECONDS = 20;
/** Chromium's filter is too short for a larger step. From 384 kHz in one step, it halves a voice's amplitude. */
const LARGEST_RATIO = 3;

function asWav({ rate, samples }: Piece): ArrayBuffer {
  const letters = (text: string) => new Uint32Array(new TextEncoder().encode(text).buffer);
  const [floatMono, bytesAndBits] = [3 | (1 << 16), 4 | (32 << 16)];
  const format = [...letters("fmt "), 16, floatMono, rate, 4 * rate, bytesAndBits];
  const { byteLength } = samples;
  const header = [...letters("RIFF"), 36 + byteLength, ...letters("WAVE"), ...format, ...letters("data"), byteLength];
  const file = new Float32Array(header.length + samples.length);
  new Uint32Array(file.buffer).set(header);
  file.set(samples, header.length);
  return file.buffer;
}

/** Through `decodeAudioData`, which filters. Playing a buffer at another rate only interpolates, and so aliases. */
async function resample(piece: Piece, rate = SAMPLE_RATE): Promise<Float32Array> {
  if (piece.rate === rate) return piece.samples;
  if (!globalThis.OfflineAudioContext) {
    throw new Error(`Only a page's main thread can resample audio of ${piece.rate} Hz. Give audio at 16 kHz here.`);
  }
  if (piece.rate > LARGEST_RATIO * rate) {
    const between = LARGEST_RATIO * rate;
    return resample({ rate: between, samples: await resample(piece, between) }, rate);
  }
  return (await new OfflineAudioContext(1, 1, rate).decodeAudioData(asWav(piece))).getChannelData(0);
}

export async function* resampled(pieces: AsyncIterable<Piece>): AsyncGenerator<Float32Array, void> {
  // `lead` counts the seconds that are held only as the next stretch's margin.
  let [held, length, rate, lead] = [[] as Float32Array[], 0, 0, 0];
  async function* flush() {
    if (length) yield (await resample({ rate, samples: joinSamples(held) })).slice(lead * SAMPLE_RATE);
    [held, length, lead] = [[], 0, 0];
  }
  try {
    for await (const piece of pieces) {
      // Files that were joined end to end can change their rate.
      if (piece.rate !== rate) yield* flush();
      rate = piece.rate;
      held.push(piece.samples);
      length += piece.samples.length;
      if (length < (STRETCH_SECONDS + 1) * rate) continue;
      const [samples, end] = [joinSamples(held), Math.floor(length / rate) - 1];
      yield (await resample({ rate, samples })).slice(lead * SAMPLE_RATE, end * SAMPLE_RATE);
      [held, length, lead] = [[samples.slice((end - 1) * rate)], length - (end - 1) * rate, 1];
    }
  } finally {
    // Also before an error, so that a damaged file gives all that lies before the damage.
    yield* flush();
  }
}
