// Finds the sound in one part of a file, and how long it is.
import { EncodedPacketSink, type Input, type InputAudioTrack, MP4, QTFF } from "mediabunny";
import { editsOf, WHOLE_TRACK } from "./edit-list.ts";
import type { Part } from "./part.ts";

export const REMEDY = "Save it again as MP3, FLAC or uncompressed WAV.";

/** The first that can be decoded, taking those that are marked as the default before the others. */
async function chosenTrack(tracks: readonly InputAudioTrack[]): Promise<InputAudioTrack | undefined> {
  let other: InputAudioTrack | undefined;
  for (const track of tracks) {
    if (!(await track.canDecode())) continue;
    if ((await track.getDisposition()).default) return track;
    other ??= track;
  }
  return other;
}

/** Mediabunny gives 0 for an MP4 that is cut short, since the last packet in its index is missing. */
async function lastTimestamp(track: InputAudioTrack): Promise<number> {
  let end = await track.computeDuration();
  if (end) return end;
  for await (const packet of new EncodedPacketSink(track).packets(undefined, undefined, { metadataOnly: true }))
    end = packet.timestamp + packet.duration;
  return end;
}

/** Nothing, if its sound has no length. `file` is the whole file, which for an MP4 is the part. */
export async function openPart(input: Input, file: Blob, name: string): Promise<Part | undefined> {
  const unreadable = (cause: unknown) =>
    Promise.reject(new Error(`${name} is not audio that can be read here. ${REMEDY}`, { cause }));
  const format = await input.getFormat().catch(unreadable);
  const isMp4 = format === MP4 || format === QTFF;
  const unfinished = (cause: unknown) =>
    Promise.reject(
      new Error(`${name} is incomplete or damaged: its index is missing. Download or export it again.`, { cause }),
    );
  const tracks = await input.getAudioTracks().catch(isMp4 ? unfinished : unreadable);
  if (!tracks[0]) throw new Error(`${name} has no sound that can be read here.`);
  const track = await chosenTrack(tracks).catch(unreadable);
  if (!track)
    throw new Error(`This browser cannot decode the ${tracks[0].codec ?? "kind of"} audio in ${name}. ${REMEDY}`);
  const edits = isMp4 ? await editsOf(file, track.id).catch(unreadable) : WHOLE_TRACK;
  const last = await lastTimestamp(track).catch(unreadable);
  const end = edits.reduce((end, { from, to, delay }) => (from < last ? Math.min(to, last) + delay : end), 0);
  const start = Math.max(0, await input.getFirstTimestamp().catch(unreadable));
  return end > start ? { track, edits, start, seconds: end - start } : undefined;
}
