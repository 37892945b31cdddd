// The adapters' switches and sliders.
import type { Strength } from "../api.ts";
import type { OwnAdapter } from "../own/adapter.ts";
import { element, elements, field, form } from "./dom.ts";

const cards = () =>
  elements(".adapter").map((card) => ({
    card,
    name: card.dataset.name as string,
    bytes: Number(card.dataset.bytes),
    steps: card.dataset.steps,
    toggle: element<HTMLInputElement>("[role=switch]", card),
    /** The whole adapter's, and then one for each rank block. */
    sliders: elements<HTMLInputElement>("[type=range]", card),
  }));

export const adapterNames = (): string[] => cards().map(({ name }) => name);

/** The visitor's own adapters, each with what tells it from another of its name. */
export const ownCards = () =>
  cards().flatMap(({ name, toggle, card: { dataset } }) =>
    dataset.fingerprint ? [{ name, toggle, fingerprint: dataset.fingerprint }] : [],
  );

/** Of the site's own adapters. */
export const adapterBytes = new Map(cards().map(({ name, bytes }) => [name, bytes]));

/** Those that the runtime fetches as it loads. */
export const startingAdapters = cards()
  .filter(({ toggle, sliders }) => toggle.defaultChecked && Number(sliders[0]?.defaultValue))
  .map(({ name }) => name);

export function chosenAdapters(): Record<string, Strength> {
  const chosen = cards().flatMap(({ name, toggle, sliders }) => {
    const [strength = 0, ...blocks] = sliders.map((slider) => slider.valueAsNumber);
    if (!toggle.checked || !strength) return [];
    return [[name, blocks.length ? blocks.map((share) => share * strength) : strength]];
  });
  return Object.fromEntries(chosen);
}

let stepsWereTyped = false;

/** Sets the steps that the adapters now on were made for, as the runtime would choose them, unless others were typed. */
export function bringSteps(): void {
  const input = field("steps");
  if (input && !stepsWereTyped) input.value = broughtSteps(input);
}

function broughtSteps(input: HTMLInputElement): string {
  return cards().find(({ toggle, steps }) => toggle.checked && steps)?.steps ?? `${input.dataset.usual}`;
}

/** A link always has steps, and they were typed only if its adapters would bring others. */
export function noteLinkedSteps(): void {
  const input = field("steps");
  stepsWereTyped = input !== null && input.value !== broughtSteps(input);
}

export function showAdapters(): void {
  for (const { card, toggle, sliders } of cards()) {
    element(".when-on", card).hidden = !toggle.checked;
    for (const slider of sliders) (slider.nextElementSibling as Element).textContent = slider.valueAsNumber.toFixed(2);
  }
}

export function watchAdapters(): void {
  for (const { toggle, steps } of cards()) if (steps) toggle.addEventListener("input", bringSteps);
  field("steps")?.addEventListener("input", ({ target }) => {
    stepsWereTyped = (target as HTMLInputElement).value !== "";
  });
  form.addEventListener("reset", () => {
    stepsWereTyped = false;
  });
}

/** Fills the page's blank card, which has one of each part that can repeat. */
export function addCard(
  { name, blocks, triggerWords }: OwnAdapter,
  { size, fingerprint, on }: { size: string; fingerprint: string; on: boolean },
): HTMLElement {
  const blank = element<HTMLTemplateElement>("#blank-adapter");
  const card = element(".adapter", document.importNode(blank.content, true));
  const repeat = (selector: string, count: number) => {
    const part = element(selector, card);
    const copies = Array.from({ length: count }, () => part.cloneNode(true) as HTMLButtonElement);
    if (count) part.replaceWith(...copies);
    else part.closest("details, .chips")?.remove();
    return copies;
  };
  const rename = (slider: HTMLElement, prefix: string) => {
    const id = `${prefix}.${name}`;
    element<HTMLLabelElement>("label", slider).htmlFor = id;
    Object.assign(element("input", slider), { id, name: id });
  };
  Object.assign(card.dataset, { name, fingerprint });
  element(".size", card).textContent = size;
  element(".count", card).textContent = `${blocks}`;
  Object.assign(element("[role=switch]", card), { name: `use.${name}`, checked: on });
  rename(element(".slider", card), "strength");
  for (const [i, slider] of repeat("details .slider", blocks > 1 ? blocks : 0).entries()) {
    rename(slider, `block${i + 1}`);
    element("label", slider).firstChild?.replaceWith(`Block ${i + 1}`);
  }
  for (const [i, chip] of repeat(".trigger", triggerWords.length).entries()) {
    chip.value = chip.textContent = triggerWords[i] as string;
  }
  for (const place of elements(".name", card)) place.textContent = name;
  blank.before(card);
  return card;
}

/** Turns these on, and the others off. */
export function switchTo(names: readonly string[]): void {
  for (const { name, toggle } of cards()) toggle.checked = names.includes(name);
  bringSteps();
}

export function removeCard(name: string): void {
  for (const each of cards()) if (each.name === name) each.card.remove();
}
