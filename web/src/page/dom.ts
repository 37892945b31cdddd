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

export function add<Tag extends keyof HTMLElementTagNameMap>(
  parent: Element,
  tag: Tag,
  className = "",
  textContent = "",
) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent }));
}

export const field = (name: string) => form.elements.namedItem(name) as HTMLInputElement | null;
