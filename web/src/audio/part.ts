// Decodes one recording as it is played: without what was cut from it, and with silence in its gaps.
import { type AudioSample, AudioSampleSink, EncodedPacketSink, type InputAudioTrack } from "mediabunny";
import type { Edit } from "./edit-list.ts";
import type { Piece } from "./resample.ts";

/** Timestamps are rounded, and a recorder's clock drifts, so a shorter gap is not one. */
const SHORTEST_GAP_SECONDS = 0.25;

/** One recording in a file. */
export interface Part {
  readonly track: InputAudioTrack;
  readonly edits: readonly Edit[];
  /** The timestamp of its first picture or sound, from which times are counted. */
  readonly start: number;
  readonly seconds: number;
}

interface TimedPiece extends Piece {
  /** When it is played, if that is known. */
  readonly due: number | undefined;
}

function toMono(sample: AudioSample): Float32Array {
  const [mono, channel] = [new Float32Array(sample.numberOfFrames), new Float32Array(sample.numberOfFrames)];
  for (let planeIndex = 0; planeIndex < sample.numberOfChannels; planeIndex++) {
    sample.copyTo(channel, { planeIndex, format: "f32-planar" });
    for (let i = 0; i < mono.length; i++)
      mono[i] = (mono[i] as number) + (channel[i] as number) / sample.numberOfChannels;
  }
  return mono;
}

async function* played(track: InputAudioTrack, { from, to, delay }: Edit): AsyncGenerator<TimedPiece> {
  // Chromium's decoder closes gaps up, so the times come from the packets, each of which gives one sample.
  const [sink, options] = [new EncodedPacketSink(track), { metadataOnly: true }];
  const isWhole = from === -Infinity;
  const first = (isWhole ? null : await sink.getPacket(from, options)) ?? undefined;
  const packets = sink.packets(first, undefined, options);
  for await (const sample of new AudioSampleSink(track).samples(first && first.timestamp + first.duration / 2)) {
    const [rate, samples, timestamp] = [sample.sampleRate, toMono(sample), sample.timestamp];
    sample.close();
    const packet = (await packets.next()).value || undefined;
    const left = Math.round((to - (packet?.timestamp ?? timestamp)) * rate);
    if (left <= 0) return;
    // An encoder's warm-up lies before time zero.
    const early = Math.max(0, Math.round(((isWhole ? 0 : from) - timestamp) * rate));
    yield { rate, samples: samples.subarray(early, left), due: packet && Math.max(packet.timestamp, from) + delay };
  }
}

/** Where the sound starts late or has a gap, it is silent, so that subtitles keep a video's times. */
export async function* piecesOf({ track, edits, start }: Part): AsyncGenerator<Piece> {
  let [position, previous] = [start, start];
  for (const edit of edits) {
    for await (const { rate, samples, due = position } of played(track, edit)) {
      const gap = due - position;
      if (Math.min(gap, due - previous) >= SHORTEST_GAP_SECONDS) {
        for (let left = Math.round(gap * rate); left > 0; left -= rate)
          yield { rate, samples: new Float32Array(Math.min(left, rate)) };
        position += gap;
      }
      yield { rate, samples };
      position += samples.length / rate;
      previous = due;
    }
  }
}
