// Times how long a transcription waits for its audio to be decoded.

import { openFile } from "../src/audio/file.ts";
import { SAMPLE_RATE } from "../src/audio/recording.ts";
import { Windows } from "../src/tasks/speech-to-text/windows.ts";

const WINDOW_SAMPLES = 30 * SAMPLE_RATE;

/** In milliseconds for each window of the page's file. An idle `modelMilliseconds` stands in for a GPU's work on one. */
export async function waitForAudio(modelMilliseconds: number): Promise<number> {
  const recording = await openFile(document.querySelector("input").files[0]);
  const windows = new Windows(recording, WINDOW_SAMPLES);
  let waited = 0;
  for (let count = 0; ; count++) {
    const began = performance.now();
    const { length } = await windows.current();
    waited += performance.now() - began;
    if (length === 0) {
      recording.close();
      return waited / count;
    }
    await new Promise((resolve) => setTimeout(resolve, modelMilliseconds));
    windows.advance(length);
  }
}
