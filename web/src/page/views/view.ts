import type { Model, Strength } from "../../api.ts";

/** One press of the main button. */
export interface Job {
  readonly values: FormData;
  /** The chosen adapters and then, to compare, none. */
  readonly stacks: readonly Readonly<Record<string, Strength>>[];
  readonly signal: AbortSignal;
  modelWith(stack: Job["stacks"][number]): Promise<Model>;
}

/** What differs between a page that paints and one that chats. */
export interface View {
  /** Returns a note on how it went. */
  run(job: Job): Promise<string>;
  /** The prompt that a link should carry. */
  sharedPrompt(): string;
}

export const captionOf = (stack: Job["stacks"][number]): string =>
  Object.keys(stack).length ? `With ${Object.keys(stack).join(" + ")}` : "Without adapters";

export const numberIn = (values: FormData, name: string): number | undefined =>
  values.has(name) ? Number(values.get(name)) : undefined;
