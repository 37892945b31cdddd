import type { TranscribeOptions, Transcript } from "../api.ts";
import { AUDIO_SCRIPT, joinSamples } from "../audio/recording.ts";
import { type Call, withProbe } from "./probing.ts";
import { bytesOf, givenFile, loaded, post } from "./session.ts";

/** Samples come as base64 of their bytes. Without any, the audio is the file that the page was given. */
type Transcribing = Omit<TranscribeOptions, "audio"> & { name?: string; samples?: string };

export async function transcribe(call: Call<Transcribing>): Promise<Transcript> {
  let reported: Promise<unknown> = Promise.resolve();
  const report = (query: Record<string, string | number>, body?: string) => {
    reported = reported.then(() => post(query, body));
  };
  const transcript = await withProbe(call, ({ name: _, samples, ...options }) =>
    loaded().transcribe({
      ...options,
      audio: samples === undefined ? givenFile() : new Float32Array(bytesOf(samples).buffer),
      onText: (text) => report({ kind: "text" }, text),
      onWarning: (message) => report({ kind: "warning" }, message),
      onProgress: (progress) => report({ kind: "progress", ...progress }),
    }),
  );
  await reported;
  return transcript;
}

/** Posts the first samples of a file, as the site's own script decodes them. */
export async function decodeAudio({ name, file, most }: { name: string; file: string; most: number }): Promise<void> {
  const address = new URL(`site/assets/${AUDIO_SCRIPT}`, import.meta.url);
  const script: typeof import("../audio/file.ts") = await import(address.href);
  const recording = await script.openFile(new File([bytesOf(file)], name));
  let samples: Float32Array = new Float32Array(0);
  while (samples.length < most) {
    const piece = await recording.read();
    if (!piece) break;
    samples = joinSamples([samples, piece]);
  }
  recording.close();
  await post({ kind: "samples" }, samples.subarray(0, most));
}

export const shownTranscript = (form: Element) => form.querySelector(".transcript .text")?.textContent;
