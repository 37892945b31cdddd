import type { TranscribeOptions, Transcript } from "../../api.ts";
import { openRecording, SAMPLE_RATE } from "../../audio/recording.ts";
import { SPEECH_MODELS } from "../../families/registry.ts";
import type { EncodedWindow, Reading, SpeechModel, SpeechRequest } from "../../families/speech-model.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { JobOptions } from "../../model/context.ts";
import { unlessAborted } from "../../support/abort.ts";
import { decode, type TokenChooser } from "../decoding.ts";
import type { Task, TaskParts } from "../task.ts";
import { kindOfSound } from "./loudness.ts";
import { type Measuring, measureTranscript } from "./measure.ts";
import { type Request, requestOf, type SpeechSettings } from "./request.ts";
import { GrowingTranscript } from "./transcript.ts";
import { Windows } from "./windows.ts";

const GREEDY = { temperature: 0, topK: Infinity, topP: 1, draw: 0 };
/** A window is taken up again from within only if this much lies on either side, so that every window makes progress. */
const LEAST_RESUMED_SECONDS = 1;

/** What a call has done so far. A second call with the same object goes on from there. */
interface Work {
  windows?: Windows;
  transcript?: GrowingTranscript;
  onEnd(tidy: () => void): void;
}

type Parts = TaskParts<SpeechModel, SpeechSettings>;
type Options = TranscribeOptions & JobOptions & { readonly work?: Work; readonly measuring?: Measuring };

export const speechToText: Task<SpeechModel, SpeechSettings> = {
  description: "This model transcribes speech.",
  families: SPEECH_MODELS,
  measure: measureTranscript,
  open: (parts) => ({ transcribe: (options) => transcribe(parts, options) }),
};

async function transcribe(parts: Parts, options: Options): Promise<Transcript> {
  const { abilities } = parts.model;
  const { signal, work = { onEnd() {} } } = options;
  const request = requestOf(options, parts.settings, abilities);
  if (!work.windows) {
    const recording = await openRecording(options.audio);
    work.onEnd(() => recording.close());
    work.windows = new Windows(recording, abilities.window_samples);
  }
  work.transcript ??= new GrowingTranscript(parts.tokenizer, options.onText);
  const { windows, transcript } = work;

  for (;;) {
    const samples = await windows.current();
    signal?.throwIfAborted();
    const loaded = windows.start;
    options.onProgress?.({ loaded, total: samples.length ? Math.max(loaded, windows.recording.seconds) : loaded });
    if (samples.length === 0) return transcript.result;

    const reading = await transcribeWindow(parts, options, request, transcript, samples);
    const [seconds, resumeAt] = [samples.length / SAMPLE_RATE, reading?.resumeAt ?? 0];
    const resumes = Math.min(resumeAt, seconds - resumeAt) >= LEAST_RESUMED_SECONDS;
    if (reading) transcript.endWindow(reading, windows.start, seconds);
    if (options.probe || options.measuring) return transcript.result;
    windows.advance(resumes ? Math.round(resumeAt * SAMPLE_RATE) : samples.length);
  }
}

/** Gives nothing for a window with no speech, since a model would make words up. */
async function transcribeWindow(
  parts: Parts,
  options: Options,
  request: Request,
  transcript: GrowingTranscript,
  samples: Float32Array,
): Promise<Reading | undefined> {
  const { model, queue, settings } = parts;
  const { signal, probe, measuring } = options;
  const sound = probe ? "varied" : kindOfSound(samples);
  if (sound === "silent") return undefined;
  const language = request.language ?? transcript.language;
  const asked: SpeechRequest = { ...request, language, mayLackSpeech: sound === "steady" };
  const encoding = queue.run(options, (context) => model.encode(context, samples, asked));
  try {
    const window = await unlessAborted(signal, encoding);
    if (window.lacksSpeech) return undefined;
    const { decoder, prompt } = window;
    await probe?.record("tokens", Float32Array.from(prompt), 1);
    const continuation = {
      prompt,
      begun: [...transcript.tokens],
      count: Math.min(request.maxNewTokens, decoder.contextLength - prompt.length),
      chooser: likeliestAllowed(settings, window),
      // A speech model is held to its prompt too, since that has the language that it detected.
      forced: probe?.forced?.slice(prompt.length),
    };
    for await (const token of decode({ ...parts, model: decoder }, continuation, options)) {
      measuring?.onToken(token);
      if (settings.stop_tokens.includes(token) && !measuring) break;
      transcript.tokens.push(token);
      transcript.show(window.read(transcript.tokens, false));
    }
    return window.read(transcript.tokens, true);
  } finally {
    // After a cancel the encoder may still be running.
    encoding.then((window) => queue.afterwards(window.dispose)).catch(() => {});
  }
}

function likeliestAllowed(settings: SpeechSettings, { timestamps, suppressed }: EncodedWindow): TokenChooser {
  const always = [...settings.suppress_tokens, ...suppressed];
  const atFirst = [...always, ...settings.begin_suppress_tokens];
  return {
    startBatch(ops, text, made) {
      const earlier = text.slice(text.length - made);
      const sets = new Map<readonly number[], Tensor>();
      return (logits, chosen, step) => {
        const tokens = made + step === 0 ? atFirst : always;
        if (tokens.length) {
          const set = sets.get(tokens) ?? ops.uploadTokenSet(tokens, logits.cols);
          sets.set(tokens, set);
          ops.suppress(logits, { suppressed: set, timestamps, earlier, recent: sliceCols(chosen, 0, step) });
        }
        ops.sample(logits, GREEDY, sliceCols(chosen, step, 1));
      };
    },
  };
}
