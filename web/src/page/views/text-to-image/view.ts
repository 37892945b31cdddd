import type { Progress } from "../../../api.ts";
import { showBytes } from "../../../support/units.ts";
import { ENCODER } from "../../../weights/on-demand.ts";
import { element, field, form } from "../../dom.ts";
import { watchInputDrops } from "../../drops.ts";
import { showProblem, showResult, showWork } from "../../status.ts";
import { watchPromptBox } from "../prompt-box.ts";
import { captionOf, type Job, numberIn, type PageHooks, type View } from "../view.ts";
import { clearComparison, type Picture, settingsOf, showPicture, showPreview } from "./figures.ts";
import { addToHistory, markCurrent } from "./history.ts";
import { linkIn, pngWithLink } from "./png.ts";
import { keepReferences, references, watchReferences } from "./references.ts";
import { isLargerThanUsual, watchShapes } from "./shapes.ts";

const REFERENCES = "the pictures that you added";

/** The link of one of a job's pictures alone. */
function linkOf(job: Job, seed: number, stack: Job["stacks"][number], isEdit: boolean): string {
  const settings = settingsOf(job);
  if (isEdit) settings.set("edited", "1");
  settings.set("seed", `${seed}`);
  settings.set("count", "1");
  for (const name of [...settings.keys()]) {
    if (name.startsWith("use.") && !Object.keys(stack).length) settings.set(name, "0");
  }
  return `#${settings}`;
}

function isOverUsual(name: string): boolean {
  const input = field(name);
  return input !== null && input.valueAsNumber > Math.max(Number(input.dataset.usual), Number(input.defaultValue));
}

function negativeCounts(): boolean {
  const [guidance, box] = [field("guidance"), form.querySelector<HTMLElement>("#negative")];
  return Boolean(guidance && box && guidance.valueAsNumber > Number(box.dataset.above));
}

async function run(job: Job, onChosen: (picture: Picture) => void): Promise<string> {
  const { values, stacks, signal } = job;
  const names = ["steps", "width", "height", "guidance"];
  const settings = Object.fromEntries(names.map((name) => [name, numberIn(values, name)]));
  const negativePrompt = negativeCounts() ? String(values.get("negative_prompt")) : "";
  const texts = { prompt: String(values.get("prompt")), negativePrompt };
  const [images, count, warning] = [references(), numberIn(values, "count") ?? 1, element("#prompt-note")];
  const restoreReferences = keepReferences();
  const warnings = new Set<string>();
  const onWarning = (message: string) => warning.replaceChildren([...warnings.add(message)].join("\n"));
  warning.replaceChildren();
  let seconds = 0;

  async function paint(number: number, place: number): Promise<void> {
    const [stack = {}, seed] = [stacks[place], Number(values.get("seed")) + number];
    const model = await job.modelWith(stack);
    const phase = place ? "Painting without adapters" : "Painting";
    const which = count > 1 ? `picture ${number + 1} of ${count}, ` : "";
    const onStep = (done: number, steps: number) =>
      showWork(phase, which + (done < steps ? `step ${done + 1} of ${steps}` : "decoding"), done / (steps + 1));
    const onProgress = ({ loaded, total }: Progress) => {
      if (loaded === total) onStep(0, settings.steps as number);
      else showWork("Loading more of the model", `${showBytes(loaded)} of ${showBytes(total)}`, loaded / total);
    };
    const callbacks = { onProgress, onStep, onWarning, onPreview: (image: ImageData) => showPreview(place, image) };
    onStep(0, settings.steps as number);
    const start = performance.now();
    const image = await model.generate({ ...settings, ...texts, ...callbacks, seed, images, signal });
    seconds += (performance.now() - start) / 1000;
    const link = linkOf(job, seed, stack, images.length > 0);
    const address = URL.createObjectURL(await pngWithLink(image, link));
    const picture = { address, link, width: image.width, caption: captionOf(stack) };
    addToHistory(picture, () => {
      restoreReferences();
      onChosen(picture);
    });
    // Another picture may have been chosen in the meantime.
    signal.throwIfAborted();
    showPicture(place, picture);
    if (place) return;
    markCurrent(picture);
    job.onShown(link);
    clearComparison({ hidden: stacks.length === 1 });
  }

  try {
    for (let number = 0; number < count; number++) for (const place of stacks.keys()) await paint(number, place);
  } finally {
    for (const place of stacks.keys()) showPreview(place);
  }
  return `in ${seconds.toFixed(1)} s`;
}

export function createView(hooks: PageHooks): View {
  const prompt = watchPromptBox(hooks, { onNewSeed: hooks.startIfSmall });
  const addReferences = watchReferences(hooks.inputChanged);
  watchShapes(hooks.inputChanged);
  const showNegative = () => form.querySelector("#negative")?.toggleAttribute("hidden", !negativeCounts());
  for (const type of ["input", "linked"]) field("guidance")?.addEventListener(type, showNegative);

  function restore(picture: Picture): void {
    hooks.restore(picture.link, settingsOf(picture).has("edited") ? [REFERENCES] : []);
    element("#prompt-note").replaceChildren();
    showPicture(0, picture);
    clearComparison({ hidden: true });
    markCurrent(picture);
  }

  /** Says whether the file is a picture that was saved with its settings. */
  async function open(file: File): Promise<boolean> {
    const link = await linkIn(file);
    if (link === undefined) return false;
    restore({
      address: URL.createObjectURL(file),
      link,
      width: Number(settingsOf({ link }).get("width")),
      caption: file.name,
    });
    const lacks = settingsOf({ link }).has("edited") ? " It is an edit, and does not carry the original pictures." : "";
    showResult("", `The settings of ${file.name} are in place.${lacks}`);
    return true;
  }
  const refuse = ({ name }: File) =>
    showProblem(`${name} carries no settings. Only a PNG that webpack-lora saved has them.`);

  watchInputDrops(
    (type) => type.startsWith("image/"),
    async (files, target) => {
      const [first] = files as [File];
      if (files.length === 1 && !target.closest?.("#references") && (await open(first))) return;
      if (addReferences) await addReferences(files);
      else refuse(first);
    },
  );
  const picker = element<HTMLInputElement>("#open-picture");
  // Choosing a file is no change of the form's settings.
  for (const type of ["input", "change"]) picker.addEventListener(type, (event) => event.stopPropagation());
  picker.addEventListener("change", async () => {
    const file = picker.files?.[0];
    picker.value = "";
    if (file && !(await open(file))) refuse(file);
  });

  return {
    verb: "Paint",
    repeatable: true,
    run: (job) => run(job, restore),
    hasInput: () => prompt.value !== "",
    isHeavy: () => isLargerThanUsual() || ["steps", "count"].some(isOverUsual),
    partsNeeded: () => (references().length ? [ENCODER] : []),
    linkFields: () => ({}),
    localInputs: () => (references().length ? [REFERENCES] : []),
  };
}
