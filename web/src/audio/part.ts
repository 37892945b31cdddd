// Decodes one recording as it is played: without what was cut from it, and with silence in its gaps.
import {
  type AudioSample,
  AudioSampleSink,
  type EncodedPacket,
  EncodedPacketSink,
  type InputAudioTrack,
} from "mediabunny";
import type { Edit } from "./edit-list.ts";
import type { Piece } from "./resample.ts";

/** A recorder's timestamps waver, so the sound may fall this far behind them before silence is put in. */
const MOST_SECONDS_BEHIND = 0.25;
/** Silence goes only where a packet is missing, so that a clock that merely drifts breaks no word. */
const SHORTEST_GAP_SECONDS = 0.015;
/** Half of a usual packet. */
const HALF_PACKET_SECONDS = 0.01;
const METADATA_ONLY = { metadataOnly: true };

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

/**
 * The packet that holds a time, if decoding can begin there. Mediabunny decodes a few packets before it, and leaves them
 * out by the decoder's clock. After a gap among them, it would leave out more.
 */
async function packetToStartAt(track: InputAudioTrack, time: number): Promise<EncodedPacket | undefined> {
  const sink = new EncodedPacketSink(track);
  const first = time === -Infinity ? null : await sink.getPacket(time, METADATA_ONLY);
  if (!first) return undefined;
  const earliest = await sink.getKeyPacket(first.timestamp - ((await track.getPreRollDuration()) ?? 0), METADATA_ONLY);
  const durations = [first.duration];
  for await (const { duration } of sink.packets(earliest ?? undefined, first, METADATA_ONLY)) durations.push(duration);
  // The packet before a gap lasts until the gap's end.
  if (Math.max(...durations) > 1.5 * Math.min(...durations)) return undefined;
  return first;
}

async function* played(track: InputAudioTrack, { from, to, delay }: Edit): AsyncGenerator<TimedPiece> {
  const first = await packetToStartAt(track, from);
  // Chromium's decoder closes gaps up, so the times come from the packets, each of which gives one sample.
  const packets = new EncodedPacketSink(track).packets(first, undefined, METADATA_ONLY);
  // An encoder's warm-up lies before time zero.
  const earliest = from === -Infinity ? 0 : from;
  const withinFirst = first && first.timestamp + Math.min(first.duration / 2, HALF_PACKET_SECONDS);
  for await (const sample of new AudioSampleSink(track).samples(withinFirst)) {
    const [rate, samples, decodedAt] = [sample.sampleRate, toMono(sample), sample.timestamp];
    sample.close();
    const packet = (await packets.next()).value || undefined;
    const timestamp = packet?.timestamp ?? decodedAt;
    const left = Math.round((to - timestamp) * rate);
    if (left <= 0) return;
    // A decoder that drops its own warm-up gives a sample that begins later than its packet.
    const early = Math.max(0, Math.round((earliest - Math.max(timestamp, decodedAt)) * rate));
    if (early < samples.length)
      yield { rate, samples: samples.subarray(early, left), due: packet && Math.max(timestamp, from) + delay };
  }
}

/** Where the sound starts late or has a gap, it is silent, so that subtitles keep a video's times. */
export async function* piecesOf({ track, edits, start }: Part): AsyncGenerator<Piece> {
  let [position, expected] = [start, start];
  for (const edit of edits) {
    for await (const { rate, samples, due = position } of played(track, edit)) {
      const behind = due - position;
      if (behind >= MOST_SECONDS_BEHIND && due - expected >= SHORTEST_GAP_SECONDS) {
        for (let left = Math.round(behind * rate); left > 0; left -= rate)
          yield { rate, samples: new Float32Array(Math.min(left, rate)) };
        position += behind;
      }
      yield { rate, samples };
      position += samples.length / rate;
      expected = due + samples.length / rate;
    }
  }
}
