// The runtime's interface, with the model in a worker.
import type * as api from "../api.ts";
import { openRecording } from "../audio/recording.ts";
import { chatOver } from "../runtime/completions.ts";
import { Connection } from "./connection.ts";
import { serveRecording } from "./recording-proxy.ts";

export const load: typeof api.load = async (site, options = {}) => {
  if (options.gpu) throw new TypeError("A worker cannot be given a gpu. Import webpack-lora.js to choose one.");
  const address = new URL(site, document.baseURI).href;
  const worker = new Connection();
  const pipeline = await worker.call<api.Model["pipeline"]>("load", address, options).catch((error) => {
    worker.close(error);
    throw error;
  });
  return {
    pipeline,
    get device() {
      return worker.device as api.DeviceInfo;
    },
    get adapters() {
      return worker.adapters;
    },
    setAdapters: async (strengths, options = {}) => worker.call("setAdapters", unwrapped(strengths), options),
    addAdapter: async (files, options = {}) =>
      worker.call("addAdapter", files instanceof Blob ? files : [...files], options),
    removeAdapter: (name) => worker.call("removeAdapter", name, {}),
    exportAdapter: (name) => worker.call("exportAdapter", name, {}),
    generate: async (options) => {
      const { images } = options;
      return worker.call(
        "generate",
        null,
        Array.isArray(images) ? { ...options, ...{ images: [...images] } } : options,
      );
    },
    stream: (options) => worker.pieces("stream", null, { ...options, ...unwrapped({ messages: options?.messages }) }),
    chat: chatOver((request, options) => worker.pieces("complete", unwrapped(request), options)),
    async transcribe({ audio, ...options }) {
      const { proxy, close } = serveRecording(await openRecording(audio));
      return worker.call<api.Transcript>("transcribe", proxy, options, [proxy.port]).finally(close);
    },
    train: async ({ examples, targets, ...options }) =>
      worker.call("train", unwrapped(examples), { ...options, ...unwrapped({ targets }) }),
    dispose: () => worker.close(new Error("The model has been disposed.")),
  };
};

/** Vue and Svelte keep an application's state in proxies, which cannot be posted. */
function unwrapped<T>(value: T): T {
  if (typeof value !== "object" || value === null || value instanceof Blob || value instanceof ImageData) return value;
  if (Array.isArray(value)) return value.map(unwrapped) as T;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unwrapped(item)])) as T;
}
