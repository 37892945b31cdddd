// The pictures that a visitor gives the model to edit.
import { element, field, form } from "../../dom.ts";
import { showProblem } from "../../status.ts";

const box = form.querySelector<HTMLElement>("#references");
const shown = new Map<HTMLElement, File>();

export const references = (): File[] => [...shown.values()];

/** Keeps the site's own area, since the time that a picture takes goes with that. */
function takeShape({ naturalWidth, naturalHeight }: HTMLImageElement): void {
  const [width, height] = [field("width"), field("height")] as [HTMLInputElement, HTMLInputElement];
  const scale = Math.sqrt(
    (Number(width.dataset.usual) * Number(height.dataset.usual)) / (naturalWidth * naturalHeight),
  );
  for (const [input, side] of [
    [width, naturalWidth],
    [height, naturalHeight],
  ] as const) {
    const step = Number(input.step);
    input.valueAsNumber = Math.min(Math.max(1, Math.round((side * scale) / step)) * step, Number(input.max));
  }
}

async function add(box: HTMLElement, file: File, onChange: () => void): Promise<void> {
  const item = element<HTMLTemplateElement>("template", box).content.firstElementChild?.cloneNode(true) as HTMLElement;
  const picture = document.adoptNode(item).querySelector("img") as HTMLImageElement;
  Object.assign(picture, { src: URL.createObjectURL(file), alt: file.name });
  try {
    await picture.decode().catch(() => {
      throw new Error(`${file.name} is not a picture that this browser can read. Save it as PNG or JPEG.`);
    });
    if (shown.size >= Number(box.dataset.most))
      throw new Error(`This page takes ${box.dataset.most} pictures at once.`);
  } finally {
    URL.revokeObjectURL(picture.src);
  }
  element(".unseen", item).textContent = ` ${file.name}`;
  element("button", item).onclick = () => {
    shown.delete(item);
    item.remove();
    element("input", box).focus();
    onChange();
  };
  if (shown.size === 0) takeShape(picture);
  shown.set(item, file);
  box.append(item);
}

export function watchReferences(onChange: () => void): void {
  if (!box) return;
  const picker = element<HTMLInputElement>("input", box);
  const receive = async (files: readonly File[]) => {
    showProblem("");
    try {
      for (const file of files) await add(box, file, onChange);
      onChange();
    } catch (error) {
      showProblem((error as Error).message);
    }
  };
  picker.addEventListener("change", (event) => {
    event.stopPropagation();
    void receive([...(picker.files ?? [])]);
    picker.value = "";
  });
  for (const type of ["dragover", "drop"] as const) {
    // Ahead of the listener that takes a drop for an adapter.
    addEventListener(
      type,
      (event) => {
        const { items = [], files = [] } = event.dataTransfer ?? {};
        const kinds = [...items].filter(({ kind }) => kind === "file").map(({ type }) => type);
        if (!kinds.length || !kinds.every((kind) => kind.startsWith("image/"))) return;
        event.preventDefault();
        event.stopImmediatePropagation();
        if (type === "drop") void receive([...files]);
      },
      true,
    );
  }
}
