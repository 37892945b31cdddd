// Says what is wrong with a field right below it. On a phone, the page's other messages can be a screen away.
import { elements, form } from "./dom.ts";

const notes = new Map<HTMLInputElement, HTMLElement>();

function show(input: HTMLInputElement): void {
  const note = notes.get(input) ?? Object.assign(document.createElement("p"), { className: "notice", role: "alert" });
  note.textContent = `${input.labels?.[0]?.textContent?.trim() ?? input.name}: ${input.validationMessage}`;
  notes.set(input, note);
  input.ariaInvalid = "true";
  // A field in a closed section cannot show what is wrong with it.
  input.closest("details")?.setAttribute("open", "");
  // The note takes a row of the grid, so it follows the last field in the row of this one.
  const cell = input.closest<HTMLElement>(".fields > *") ?? input;
  (elements(".fields > *").findLast((each) => each.offsetTop === cell.offsetTop) ?? cell).after(note);
}

/** Removes the notes of the fields that have been put right. */
export function clearFieldErrors(): void {
  for (const [input, note] of notes) {
    if (!input.validity.valid) continue;
    note.remove();
    notes.delete(input);
    input.ariaInvalid = null;
  }
}

export function watchFields(onInvalid: () => void): void {
  const report = ({ target }: Event) => {
    show(target as HTMLInputElement);
    onInvalid();
  };
  form.addEventListener("invalid", report, true);
  form.addEventListener("change", ({ target }) => target instanceof HTMLInputElement && target.checkValidity());
}
