// First run `make package` in the project's root, and then here:
//   npm install ../../dist/webpack-lora-0.1.0.tgz
//   webpack-lora build adapter/ --no-page --out public/model
import { load, type Model } from "webpack-lora/client";

const form = document.querySelector("form") as HTMLFormElement;
const output = document.querySelector("output") as HTMLOutputElement;
const canvas = document.querySelector("canvas") as HTMLCanvasElement;

function showError(error: Error): void {
  output.value = error.message;
}

async function paint(model: Model): Promise<void> {
  const image = await model.generate({
    prompt: String(new FormData(form).get("prompt")),
    onStep: (step, steps) => (output.value = `Step ${step} of ${steps}`),
  });
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  output.value = "Done";
}

async function start(): Promise<void> {
  const model = await load("model/site.json", {
    onProgress: ({ loaded, total }) => (output.value = `${Math.round((100 * loaded) / total)}% downloaded`),
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    paint(model).catch(showError);
  });
  (form.querySelector("button") as HTMLButtonElement).disabled = false;
}

start().catch(showError);
