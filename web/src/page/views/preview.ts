// What the Train panel shows of how a task's examples were read.

export interface Preview {
  readonly count: number;
  /** Those that training needs. */
  readonly files: readonly File[];
  readonly summary: string;
  readonly items: readonly HTMLElement[];
  /** One that would show what was learnt, where the page's own may not. */
  readonly prompt?: string | undefined;
}

const MAX_CHARACTERS = 240;

export function made(tag: string, ...children: (Node | string)[]): HTMLElement {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

export const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function excerpt(text: string, learnt: boolean): Node | string {
  const short = text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;
  return learnt ? made("mark", short) : short;
}
