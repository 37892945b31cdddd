// The buttons that give the picture a common shape.
import { elements, field } from "../../dom.ts";

export const sideFields = () => [field("width"), field("height")] as [HTMLInputElement, HTMLInputElement];

/** For a ratio of width to height. It keeps the site's own area, since the time that a picture takes goes with that. */
function sidesFor(ratio: number): [number, number] {
  const [width, height] = sideFields();
  const area = Number(width.dataset.usual) * Number(height.dataset.usual);
  const nearest = ({ step, max }: HTMLInputElement, side: number) =>
    Math.min(Math.max(1, Math.round(side / Number(step))) * Number(step), Number(max));
  return [nearest(width, Math.sqrt(area * ratio)), nearest(height, Math.sqrt(area / ratio))];
}

export function takeShape(ratio: number): void {
  for (const [i, input] of sideFields().entries()) input.valueAsNumber = sidesFor(ratio)[i] as number;
}

/** A shape button may round the area up. */
export function isLargerThanUsual(): boolean {
  const areaOf = ([width, height]: number[]) => Number(width) * Number(height);
  const shapes = elements<HTMLButtonElement>(".shape").map(({ value }) => sidesFor(Number(value)));
  const usual = [sideFields().map(({ dataset }) => Number(dataset.usual)), ...shapes];
  return areaOf(sideFields().map(({ valueAsNumber }) => valueAsNumber)) > Math.max(...usual.map(areaOf));
}

export function watchShapes(onChange: () => void): void {
  for (const button of elements<HTMLButtonElement>(".shape")) {
    button.addEventListener("click", () => {
      takeShape(Number(button.value));
      onChange();
    });
  }
}
