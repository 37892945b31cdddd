import type * as api from "../api.ts";

function element<T extends HTMLElement>(selector: string): T {
  return document.querySelector(selector) as T;
}

const form = element<HTMLFormElement>("form");
const status = element("#status");
const start = element<HTMLButtonElement>("#start");
const stop = element<HTMLButtonElement>("#stop");
const messages: api.Message[] = [];
let model: api.Model | undefined;
let running = new AbortController();

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;
const onProgress = ({ loaded, total }: api.Progress): void => {
  status.textContent = `Downloading: ${megabytes(loaded)} of ${megabytes(total)}`;
};

async function load(signal: AbortSignal): Promise<api.Model> {
  // The query is this file's, which changes whenever the runtime does.
  const here = new URL(import.meta.url);
  const runtime: typeof api = await import(new URL(`webpack-lora.js${here.search}`, here).href);
  return runtime.load("site.json", { onProgress, signal });
}

async function paint(model: api.Model, fields: FormData, signal: AbortSignal): Promise<void> {
  const image = await model.generate({
    prompt: String(fields.get("prompt")),
    seed: Number(fields.get("seed")),
    onStep(step, steps) {
      status.textContent = `Step ${step} of ${steps}`;
    },
    signal,
  });
  const canvas = element<HTMLCanvasElement>("canvas");
  Object.assign(canvas, { width: image.width, height: image.height, hidden: false });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

async function chat(model: api.Model, fields: FormData, signal: AbortSignal): Promise<void> {
  const say = (className: string, textContent: string) =>
    element("#conversation").appendChild(Object.assign(document.createElement("p"), { className, textContent }));
  const question = { role: "user", content: String(fields.get("prompt")) };
  say("user", question.content);
  const answer = say("assistant", "");
  element<HTMLTextAreaElement>("textarea").value = "";
  const input = "templated" in form.dataset ? { messages: [...messages, question] } : { prompt: question.content };
  for await (const text of model.stream({ ...input, signal })) answer.append(text);
  messages.push(question, { role: "assistant", content: answer.textContent });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  running = new AbortController();
  const { signal } = running;
  const fields = new FormData(form);
  [start.disabled, stop.disabled] = [true, false];
  try {
    model ??= await load(signal);
    const chosen = fields.getAll("adapter").map((name) => [name, Number(fields.get(`strength:${name}`))]);
    await model.setAdapters(Object.fromEntries(chosen), { onProgress, signal });
    status.textContent = "Working";
    await (model.pipeline === "chat" ? chat : paint)(model, fields, signal);
    status.textContent = `Done, on ${model.device.name}.`;
  } catch (error) {
    status.textContent = signal.aborted ? "Stopped." : (error as Error).message;
  } finally {
    [start.disabled, stop.disabled] = [false, true];
  }
});
stop.addEventListener("click", () => running.abort());
start.disabled = false;
