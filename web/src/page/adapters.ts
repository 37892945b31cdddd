// The adapters' switches and sliders.
import type { Strength } from "../api.ts";
import { element, elements, field, prompt } from "./dom.ts";

const adapters = elements(".adapter").map((card) => ({
  card,
  name: card.dataset.name as string,
  bytes: Number(card.dataset.bytes),
  steps: card.dataset.steps,
  toggle: element<HTMLInputElement>("[role=switch]", card),
  /** The whole adapter's, and then one for each rank block. */
  sliders: elements<HTMLInputElement>("[type=range]", card),
}));

export const adapterBytes = new Map(adapters.map(({ name, bytes }) => [name, bytes]));

/** Those that the runtime fetches as it loads. */
export const startingAdapters = adapters
  .filter(({ toggle, sliders }) => toggle.defaultChecked && Number(sliders[0]?.defaultValue))
  .map(({ name }) => name);

export function chosenAdapters(): Record<string, Strength> {
  const chosen = adapters.flatMap(({ name, toggle, sliders }) => {
    const [strength = 0, ...blocks] = sliders.map((slider) => slider.valueAsNumber);
    if (!toggle.checked || !strength) return [];
    return [[name, blocks.length ? blocks.map((share) => share * strength) : strength]];
  });
  return Object.fromEntries(chosen);
}

/** Sets the steps that the adapters now on were made for, as the runtime would choose them. */
export function bringSteps(): void {
  const input = field("steps");
  if (input)
    input.value = adapters.find(({ toggle, steps }) => toggle.checked && steps)?.steps ?? `${input.dataset.usual}`;
}

export function showAdapters(): void {
  for (const { card, toggle, sliders } of adapters) {
    element(".when-on", card).hidden = !toggle.checked;
    for (const slider of sliders) (slider.nextElementSibling as Element).textContent = slider.valueAsNumber.toFixed(2);
  }
}

export function watchAdapters(onPrompt: () => void): void {
  for (const { toggle, steps } of adapters) if (steps) toggle.addEventListener("input", bringSteps);
  for (const button of elements<HTMLButtonElement>(".trigger")) {
    button.addEventListener("click", () => {
      if (prompt.value.toLowerCase().includes(button.value.toLowerCase())) return;
      prompt.value = [prompt.value.replace(/[\s,.]+$/, ""), button.value].filter(Boolean).join(", ");
      onPrompt();
    });
  }
}
