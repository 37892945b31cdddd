// First run: webpack-lora build adapter/ --no-page --out public/model
import type * as Client from "./public/model/assets/webpack-lora-client.js";

const form = document.querySelector("form") as HTMLFormElement;
const output = document.querySelector("output") as HTMLOutputElement;
const canvas = document.querySelector("canvas") as HTMLCanvasElement;

function showError(error: Error): void {
  output.value = error.message;
}

async function paint(model: Client.Model): Promise<void> {
  const image = await model.generate({
    prompt: String(new FormData(form).get("prompt")),
    onStep: (step, steps) => (output.value = `Step ${step} of ${steps}`),
  });
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  output.value = "Done";
}

async function start(): Promise<void> {
  // Vite refuses to import from public/, but leaves a whole URL to the browser. Types are erased before it looks.
  const site = new URL("model/", document.baseURI);
  const client: typeof Client = await import(/* @vite-ignore */ `${site}assets/webpack-lora-client.js`);
  const model = await client.load(`${site}site.json`, {
    onProgress: ({ loaded, total }) => (output.value = `${Math.round((100 * loaded) / total)}% downloaded`),
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    paint(model).catch(showError);
  });
  (form.querySelector("button") as HTMLButtonElement).disabled = false;
}

start().catch(showError);
