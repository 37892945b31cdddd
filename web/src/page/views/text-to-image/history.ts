// The visit's pictures, newest first. Choosing one shows it again, and restores its settings.
import { add, element } from "../../dom.ts";
import { type Picture, settingsOf } from "./figures.ts";

const chosen = new Map<HTMLElement, Picture>();

function summary(picture: Picture): string {
  const settings = settingsOf(picture);
  const [prompt, seed, steps, width, height] = ["prompt", "seed", "steps", "width", "height"].map((name) =>
    settings.get(name),
  );
  return `${prompt}. ${picture.caption}, seed ${seed}, ${steps} ${steps === "1" ? "step" : "steps"}, ${width} x ${height}`;
}

export function markCurrent(current: Picture): void {
  for (const [button, picture] of chosen) button.ariaCurrent = `${picture === current}`;
}

export function addToHistory(picture: Picture, onChosen: () => void): void {
  const [box, list] = [element("#history"), element("#history ul")];
  const item = document.createElement("li");
  const button = Object.assign(add(item, "button"), { type: "button", title: summary(picture) });
  Object.assign(add(button, "img"), { src: picture.address, alt: summary(picture) });
  button.onclick = onChosen;
  chosen.set(button, picture);
  list.prepend(item);
  box.hidden = false;
}
