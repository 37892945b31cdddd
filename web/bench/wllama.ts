// wllama's side: llama.cpp's WebGPU back end, with the adapter loaded beside its model.
import { addressOf, entered, replying, type Side, type Task } from "./contest.ts";

interface Setting extends Task {
  readonly flashAttention: boolean;
}

/** Node has no Worker of the web's kind, and Dawn's objects belong to one thread. So the script runs on this one. */
class WorkerOnThisThread {
  onmessage: (event: { data: unknown }) => void;
  private readonly receive: Promise<(event: { data: unknown }) => void>;

  constructor(address: string) {
    const script = process.getBuiltinModule("node:buffer").resolveObjectURL(address).text();
    const send = (data: unknown) => setImmediate(() => this.onmessage({ data }));
    const asInAWorker = { process: undefined, WorkerGlobalScope: class {} };
    const global = new Proxy({}, { get: (_, name) => (name in asInAWorker ? asInAWorker : globalThis)[name] });
    const scope = { postMessage: send, ...asInAWorker, globalThis: global };
    this.receive = script.then((text) =>
      new Function(...Object.keys(scope), `let onmessage; ${text}; return onmessage;`)(...Object.values(scope)),
    );
  }

  postMessage(data: unknown): void {
    void this.receive.then((receive) => receive({ data }));
  }
}

if (globalThis.process) {
  Object.assign(globalThis, { Worker: WorkerOnThisThread, self: globalThis, location: new URL(import.meta.url) });
  Object.assign(navigator, { userAgent: "Node", storage: {} });
  // Node would first print the line at fault, which is the whole of a minified script.
  process.on("uncaughtException", (error) => {
    console.error(error.stack);
    process.exit(1);
  });
}

async function open({ prompt, decoded, flashAttention }: Setting): Promise<Side> {
  const { Wllama } = await import(new URL("wllama/index.min.mjs", import.meta.url).href);
  const program = await (await fetch(new URL("wllama/wllama.wasm", import.meta.url))).arrayBuffer();
  const log: string[] = [];
  const note = (...words: unknown[]) => log.push(words.join(" "));
  const logger = { debug: note, log: note, warn: note, error: note };
  const wllama = new Wllama(
    { default: URL.createObjectURL(new Blob([program], { type: "application/wasm" })) },
    { logger, cacheManager: {} },
  );
  wllama.setCompat(null);
  const [model, adapter] = await Promise.all(
    ["model", "adapter"].map(async (name) => (await fetch(addressOf(`${name}.gguf`))).blob()),
  );
  // It takes no file but a model's shards, so the adapter goes in as a second shard, which the first does not ask for.
  const lora_adapters = [{ path: "models/model-00002-of-00002.gguf" }];
  const settings = { n_ctx: 256, n_threads: 1, n_parallel: 1, flash_attn: flashAttention, lora_adapters };
  await wllama.loadModel([model, adapter], settings);
  // It would otherwise run on the processor, and say nothing.
  if (!log.some((line) => /WebGPU model buffer size/.test(line))) throw new Error("It does not use this GPU.");

  const words: string[] = await (await fetch(addressOf("words.json"))).json();
  return replying(async (onToken) => {
    const request = {
      prompt,
      max_tokens: decoded + 1,
      temperature: 0,
      cache_prompt: false,
      ignore_eos: true,
      stream: true,
    };
    const onData = ({ choices: [{ text }] }) => text && onToken(words.indexOf(text));
    await wllama.createCompletion({ ...request, onData });
  });
}

export const { prepare, output, time } = entered(open);
