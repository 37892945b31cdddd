// The pictures that a visitor gives the model to edit.
import { decodePicture } from "../../../support/decode-picture.ts";
import { element, form } from "../../dom.ts";
import { sideFields, takeShape } from "./shapes.ts";

const box = form.querySelector<HTMLElement>("#references");
const shown = new Map<HTMLElement, File>();
/** The size from before any picture gave its shape, and the size that the first picture has given. */
let sizes: { before: string[]; taken: string } | undefined;

export const references = (): File[] => [...shown.values()];

/** Returns a function that puts the pictures that are there now in place of any others. */
export function keepReferences(): () => void {
  const [kept, keptSizes] = [[...shown], sizes];
  return () => {
    for (const item of shown.keys()) item.remove();
    shown.clear();
    sizes = keptSizes;
    for (const [item, file] of kept) shown.set(item, file);
    box?.append(...shown.keys());
    clearProblem();
  };
}

const clearProblem = () => form.querySelector("#references-problem")?.replaceChildren();
const sideValues = () => sideFields().map(({ value }) => value);

function takeShapeOf({ naturalWidth, naturalHeight }: HTMLImageElement): void {
  const before = sideValues();
  takeShape(naturalWidth / naturalHeight);
  sizes = { before, taken: sideValues().join() };
}

/** After the first picture has gone. A size that was typed in the meantime stays. */
function giveShapeBack(): void {
  if (sizes?.taken !== sideValues().join()) return;
  for (const [i, input] of sideFields().entries()) input.value = sizes.before[i] as string;
  const [next] = shown.keys();
  if (next) takeShapeOf(element<HTMLImageElement>("img", next));
}

function checkFits(
  { dataset }: HTMLElement,
  { naturalWidth: width, naturalHeight: height, alt }: HTMLImageElement,
): void {
  if (shown.size >= Number(dataset.most))
    throw new Error(`${alt} is one too many: this page takes ${dataset.most} pictures.`);
  const [short, long] = [Math.min(width, height), Math.max(width, height)];
  if (short >= Number(dataset.shortest) && long <= Number(dataset.elongation) * short) return;
  throw new Error(
    `${alt} is ${width} x ${height}. Each side must be at least ${dataset.shortest}, and at most ${dataset.elongation} times the other.`,
  );
}

async function add(box: HTMLElement, file: File, onChange: () => void): Promise<void> {
  const item = element<HTMLTemplateElement>("template", box).content.firstElementChild?.cloneNode(true) as HTMLElement;
  const picture = document.adoptNode(item).querySelector("img") as HTMLImageElement;
  // An <img> also shows an SVG and half of a JPEG, which painting then refuses.
  (await decodePicture(file, file.name)).close();
  Object.assign(picture, { src: URL.createObjectURL(file), alt: file.name });
  try {
    await picture.decode();
    checkFits(box, picture);
  } finally {
    URL.revokeObjectURL(picture.src);
  }
  element(".unseen", item).textContent = ` ${file.name}`;
  element("button", item).onclick = () => {
    const [first] = shown.keys();
    shown.delete(item);
    if (item === first) giveShapeBack();
    item.remove();
    clearProblem();
    element("input", box).focus();
    onChange();
  };
  if (shown.size === 0) takeShapeOf(picture);
  shown.set(item, file);
  box.append(item);
}

/** Returns the function that adds pictures, on a page that takes any. */
export function watchReferences(onChange: () => void) {
  if (!box) return undefined;
  const picker = element<HTMLInputElement>("input", box);
  const receive = async (files: readonly File[]) => {
    const problems: string[] = [];
    for (const file of files) await add(box, file, onChange).catch(({ message }: Error) => problems.push(message));
    element("#references-problem").textContent = problems.join("\n");
    if (problems.length < files.length) onChange();
  };
  picker.addEventListener("change", (event) => {
    event.stopPropagation();
    void receive([...(picker.files ?? [])]);
    picker.value = "";
  });
  return receive;
}
