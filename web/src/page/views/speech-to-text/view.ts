import type { Transcript } from "../../../api.ts";
import { openRecording } from "../../../audio/recording.ts";
import { element, elements } from "../../dom.ts";
import { showWork } from "../../status.ts";
import { followingEnd, oncePerFrame } from "../growing-text.ts";
import { captionOf, type Job, type PageHooks, type View } from "../view.ts";
import { watchAudioInput } from "./audio-input.ts";
import { markDifferences } from "./differences.ts";
import { clear, offerToSave } from "./panels.ts";
import { clock } from "./subtitles.ts";

const languageNames = new Intl.DisplayNames("en", { type: "language" });

/** Returns how many seconds it took. */
async function fill(panel: HTMLElement, job: Job, stack: Job["stacks"][number], audio: File, stem: string) {
  const { values, signal } = job;
  const [model, place] = [await job.modelWith(stack), element(".text", panel)];
  const followSoon = oncePerFrame(followingEnd(place));
  const began = performance.now();
  let result: Pick<Transcript, "text" | "segments"> | undefined;
  try {
    const transcript = await model.transcribe({
      audio,
      language: values.get("language")?.toString(),
      translate: values.has("translate"),
      timestamps: values.has("timestamps"),
      onText(piece) {
        place.append(piece);
        followSoon();
      },
      onWarning: (message) => element(".notice", panel).append(`${message}\n`),
      onProgress: ({ loaded, total }) =>
        showWork("Transcribing", `${clock(loaded)} of ${clock(total)}`, loaded ? loaded / total : undefined),
      signal,
    });
    result = transcript;
    place.dataset.placeholder = "No speech was heard.";
    if (transcript.language && values.get("language") === "auto") {
      element(".caption", panel).append(` · ${languageNames.of(transcript.language)} was detected`);
    }
  } finally {
    offerToSave(panel, { stem, text: result?.text ?? place.textContent, segments: result?.segments ?? [] });
  }
  return (performance.now() - began) / 1000;
}

export function createView(hooks: PageHooks): View {
  const input = watchAudioInput(hooks.startInstead);
  const panels = elements(".transcript") as [HTMLElement, HTMLElement];

  async function run(job: Job): Promise<string> {
    const audio = await input.file(job.signal);
    // Audio that cannot be read then costs no download, and leaves the last transcript where it is.
    const recording = await openRecording(audio);
    recording.close();
    job.signal.throwIfAborted();
    const captions = job.stacks.map(captionOf);
    for (const [i, panel] of panels.entries()) clear(panel, captions[i]);
    job.onShown();

    const stem = audio.name.replace(/\.\w+$/, "");
    let seconds = 0;
    for (const [i, stack] of job.stacks.entries()) {
      seconds += await fill(panels[i] as HTMLElement, job, stack, audio, i ? `${stem}-base` : stem);
    }
    input.noteTranscribed(audio);
    const note = `${clock(recording.seconds)} of audio in ${seconds.toFixed(1)} s`;
    if (job.stacks.length === 1) return note;
    const places = markDifferences(element(".text", panels[0]), element(".text", panels[1]));
    if (places === undefined) return `${note}. The two differ too much to be marked.`;
    return `${note}. ${places ? `The words differ in ${places} ${places > 1 ? "places" : "place"}` : "The words are the same"}.`;
  }

  return {
    verb: "Transcribe",
    repeatable: true,
    run,
    hasInput: input.hasAny,
    linkFields: () => ({}),
    localInputs: () => (input.ownFile() ? ["your audio"] : []),
  };
}
