import type { Segment, Transcript } from "../../../api.ts";

/** As 01:02:03.450. */
function timecode(seconds: number, separator: string): string {
  const milliseconds = Math.round(seconds * 1000);
  const hours = `${Math.floor(milliseconds / 3_600_000)}`.padStart(2, "0");
  return hours + new Date(milliseconds).toISOString().slice(13, 23).replace(".", separator);
}

/** As 2:03, or 1:02:03. */
export const clock = (seconds: number): string =>
  timecode(seconds, ".")
    .slice(0, -4)
    .replace(/^[0:]{0,4}/, "");

/** A blank line would end the cue, and an arrow would begin another. */
const cue = ({ start, end, text }: Segment, separator: string) =>
  `${timecode(start, separator)} --> ${timecode(end, separator)}\n${text.replace(/\s+/g, " ").replace(/-+->/g, "->")}\n`;

const escaped = (text: string) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** By each format's extension. */
export const WRITERS: Readonly<Record<string, (transcript: Pick<Transcript, "text" | "segments">) => string>> = {
  txt: ({ text }) => `${text}\n`,
  srt: ({ segments }) => segments.map((segment, i) => `${i + 1}\n${cue(segment, ",")}`).join("\n"),
  vtt: ({ segments }) => ["WEBVTT\n", ...segments.map((segment) => escaped(cue(segment, ".")))].join("\n"),
};
