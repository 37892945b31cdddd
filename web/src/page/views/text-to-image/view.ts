import type { Progress } from "../../../api.ts";
import { showBytes } from "../../../support/units.ts";
import { ENCODER } from "../../../weights/on-demand.ts";
import { element, elements } from "../../dom.ts";
import { showWork } from "../../status.ts";
import { watchPromptBox } from "../prompt-box.ts";
import { captionOf, type Job, numberIn, type PageHooks, type View } from "../view.ts";
import { references, watchReferences } from "./references.ts";

/** Below this, a picture is enlarged so much that smoothing would only blur it. */
const SMALLEST_SMOOTH_SIDE = 256;

async function show(figure: HTMLElement, image: ImageData, about: { text: string; seed: string; caption: string }) {
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  const address = URL.createObjectURL(await canvas.convertToBlob());
  const [picture, save] = [element<HTMLImageElement>("img", figure), element<HTMLAnchorElement>("a", figure)];
  URL.revokeObjectURL(picture.src);
  Object.assign(picture, { src: address, alt: about.text || "A picture with no prompt", hidden: false });
  picture.classList.toggle("pixels", image.width < SMALLEST_SMOOTH_SIDE);
  const words = `${about.text.slice(0, 60)} ${about.caption} ${about.seed}`.toLowerCase().match(/[\p{L}\p{N}]+/gu);
  Object.assign(save, { href: address, download: `${words?.join("-")}.png`, hidden: false });
  element(".caption", figure).textContent = about.caption;
  figure.hidden = false;
}

async function run({ values, stacks, signal, modelWith, onShown }: Job): Promise<string> {
  const figures = elements("figure");
  const names = ["seed", "steps", "width", "height", "guidance"];
  const settings = Object.fromEntries(names.map((name) => [name, numberIn(values, name)]));
  const text = String(values.get("prompt"));
  const images = references();
  const warning = element("#prompt-note");
  const onWarning = (message: string) => warning.replaceChildren(message);
  warning.replaceChildren();
  let seconds = 0;
  for (const [i, stack] of stacks.entries()) {
    const model = await modelWith(stack);
    const phase = i === 0 ? "Painting" : "Painting without adapters";
    const onStep = (done: number, steps: number) =>
      showWork(phase, done < steps ? `step ${done + 1} of ${steps}` : "decoding", done / (steps + 1));
    const onProgress = ({ loaded, total }: Progress) => {
      if (loaded === total) onStep(0, settings.steps as number);
      else showWork("Loading the picture encoder", `${showBytes(loaded)} of ${showBytes(total)}`, loaded / total);
    };
    onStep(0, settings.steps as number);
    const start = performance.now();
    const image = await model.generate({ ...settings, prompt: text, images, onProgress, onStep, onWarning, signal });
    seconds += (performance.now() - start) / 1000;
    await show(figures[i] as HTMLElement, image, { text, seed: `${settings.seed}`, caption: captionOf(stack) });
    onShown();
    // What follows was painted from other settings, and is no fair comparison.
    for (const stale of figures.slice(i + 1)) {
      stale.hidden = stacks.length === 1;
      for (const part of elements("img, a", stale)) part.hidden = true;
    }
  }
  return `in ${seconds.toFixed(1)} s`;
}

export function pictureView(hooks: PageHooks): View {
  const prompt = watchPromptBox(hooks, hooks.startIfSmall);
  watchReferences(hooks.inputChanged);
  return {
    verb: "Paint",
    repeatable: true,
    run,
    hasInput: () => prompt.value !== "",
    partsNeeded: () => (references().length ? [ENCODER] : []),
    linkFields: () => ({}),
    localInputs: () => (references().length ? ["the pictures that you added"] : []),
  };
}
