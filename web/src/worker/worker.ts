// Holds one model, and answers the client.
import type * as api from "../api.ts";
import { importBeside } from "../support/import-script.ts";
import type { Answer, Outcome, Request } from "./messages.ts";
import { type RecordingProxy, remoteRecording } from "./recording-proxy.ts";

interface Call {
  readonly controller: AbortController;
  pieces?: AsyncIterator<unknown>;
}

const calls = new Map<number, Call>();
const answer = (message: Answer) => postMessage(message);
let model: api.Model;

async function perform({ id, method, subject, options: given, callbacks = [] }: Request, call: Call): Promise<unknown> {
  const relays = callbacks.map((callback) => [callback, (...values: unknown[]) => answer({ id, callback, values })]);
  const options = { ...given, ...Object.fromEntries(relays), signal: call.controller.signal };
  switch (method) {
    case "load": {
      const runtime = await importBeside<typeof api>("webpack-lora.js");
      model = await runtime.load(subject as string, options);
      return model.pipeline;
    }
    case "setAdapters":
      return model.setAdapters(subject as Record<string, api.Strength>, options);
    case "addAdapter":
      return model.addAdapter(subject as File[], options);
    case "removeAdapter":
    case "exportAdapter":
      return model[method](subject as string);
    case "generate":
      return model.generate(options);
    case "transcribe": {
      const { onText, onProgress, onWarning, signal } = options;
      const audio = remoteRecording(subject as RecordingProxy) as unknown as Blob;
      return model.transcribe({ ...given, audio, onText, onProgress, onWarning, signal });
    }
    case "train": {
      const { onStep, onProgress, onUnkept, onWarning, signal } = options;
      const all = { ...given, examples: subject as Blob, onStep, onProgress, onUnkept, onWarning, signal };
      return model.train(all);
    }
    case "complete": {
      const request = {
        ...(subject as api.CompletionRequest),
        stream: true,
        stream_options: { include_usage: true },
      } as const;
      call.pieces ??= (await model.chat.completions.create(request, options))[Symbol.asyncIterator]();
      return call.pieces.next();
    }
    default:
      call.pieces ??= model.stream(options);
      return call.pieces.next();
  }
}

addEventListener("message", async ({ data: request }: MessageEvent<Request>) => {
  const { id, method } = request;
  const call = calls.get(id) ?? { controller: new AbortController() };
  if (method === "end") {
    calls.delete(id);
    call.controller.abort();
    await call.pieces?.return?.();
    return;
  }
  calls.set(id, call);
  const outcome: Outcome = await perform(request, call).then(
    (value) => ({ value }),
    // Cloning an error would lose a name that is not built in.
    ({ name, message, code }) => ({ error: { name, message, ...(typeof code === "string" && { code }) } }),
  );
  answer({ id, ...outcome, adapters: model?.adapters ?? [], device: model?.device });
});
