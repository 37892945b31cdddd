// A user's template may have forms and figures of its own, so all is looked for within ours.
export const form = element<HTMLFormElement>("#webpack-lora", document);

export function element<T extends HTMLElement>(selector: string, within: ParentNode = form): T {
  const found = within.querySelector<T>(selector);
  if (!found) throw new Error(`The page has no ${selector}.`);
  return found;
}

export const elements = <T extends HTMLElement>(selector: string, within: ParentNode = form): T[] => [
  ...within.querySelectorAll<T>(selector),
];

export const field = (name: string) => form.elements.namedItem(name) as HTMLInputElement | null;

/** As the command line writes sizes. */
export function showBytes(bytes: number): string {
  const [unit, size] = bytes >= 1e9 ? ["GB", 1e9] : bytes >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  return `${(bytes / size).toFixed(1)} ${unit}`;
}
