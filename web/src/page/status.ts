// What the page is doing. A screen reader is told of each phase, and not of each byte.
import { element } from "./dom.ts";

const [phase, detail, problem] = [element("#status"), element("#detail"), element("#problem")];
const bar = element<HTMLProgressElement>("progress");

/** Work is under way. Without `share`, how much is left is not known. */
export function showWork(name: string, note = "", share?: number): void {
  showResult(name, note);
  bar.hidden = false;
  if (share === undefined) bar.removeAttribute("value");
  else bar.value = share;
}

export function showResult(text: string, note = ""): void {
  if (phase.textContent !== text) phase.textContent = text;
  detail.textContent = note;
  bar.hidden = true;
}

export function showProblem(text: string): void {
  problem.textContent = text;
  // On a phone, the control that started the work may be a screen away.
  if (text) problem.scrollIntoView({ block: "nearest" });
}
