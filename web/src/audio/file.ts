// Reads an audio file a piece at a time. Mediabunny takes the container apart, and the browser decodes what is in it.
import {
  ADTS,
  type AudioSample,
  AudioSampleSink,
  BlobSource,
  FLAC,
  Input,
  MATROSKA,
  MP3,
  MP4,
  OGG,
  QTFF,
  WAVE,
  WEBM,
} from "mediabunny";
import type { Recording } from "./recording.ts";
import { type Piece, resampled } from "./resample.ts";

const FORMATS = [MP4, QTFF, MATROSKA, WEBM, WAVE, OGG, FLAC, MP3, ADTS];
const REMEDY = "Save it as WAV, MP3, FLAC, Ogg, M4A or WebM.";

function toMono(sample: AudioSample): Float32Array {
  const [mono, channel] = [new Float32Array(sample.numberOfFrames), new Float32Array(sample.numberOfFrames)];
  for (let planeIndex = 0; planeIndex < sample.numberOfChannels; planeIndex++) {
    sample.copyTo(channel, { planeIndex, format: "f32-planar" });
    for (let i = 0; i < mono.length; i++)
      mono[i] = (mono[i] as number) + (channel[i] as number) / sample.numberOfChannels;
  }
  // An encoder's warm-up lies before time zero.
  return mono.subarray(Math.max(0, Math.round(-sample.timestamp * sample.sampleRate)));
}

async function* decoded(sink: AudioSampleSink, name: string): AsyncGenerator<Piece> {
  let seconds = 0;
  try {
    for await (const sample of sink.samples()) {
      const piece = { rate: sample.sampleRate, samples: toMono(sample) };
      seconds += sample.duration;
      sample.close();
      yield piece;
    }
  } catch (cause) {
    throw new Error(`${name} is damaged: it cannot be decoded past ${Math.floor(seconds)} seconds. ${REMEDY}`, {
      cause,
    });
  }
}

export async function openFile(file: Blob): Promise<Recording> {
  const name = (file as File).name ?? "The audio";
  if (file.size === 0) throw new Error(`${name} is empty.`);
  const input = new Input({ source: new BlobSource(file), formats: FORMATS });
  const unreadable = (cause: unknown) =>
    Promise.reject(new Error(`${name} is not audio that can be read here. ${REMEDY}`, { cause }));
  try {
    const track = await input.getPrimaryAudioTrack().catch(unreadable);
    if (!track) throw new Error(`${name} has no sound in it.`);
    if (!(await track.canDecode())) {
      throw new Error(`This browser cannot decode the ${track.codec ?? "kind of"} audio in ${name}. Save it as WAV.`);
    }
    const seconds = await track.computeDuration().catch(unreadable);
    if (!(seconds > 0)) throw new Error(`${name} has no sound in it.`);
    const pieces = resampled(decoded(new AudioSampleSink(track), name));
    return { seconds, read: async () => (await pieces.next()).value ?? undefined, close: () => input.dispose() };
  } catch (error) {
    input.dispose();
    throw error;
  }
}
