import type { Model, Strength } from "../../api.ts";

/** One press of the main button. */
export interface Job {
  readonly values: FormData;
  /** The chosen adapters and then, to compare, none. */
  readonly stacks: readonly Readonly<Record<string, Strength>>[];
  readonly signal: AbortSignal;
  modelWith(stack: Job["stacks"][number]): Promise<Model>;
  /** The fragment that restores its settings. */
  readonly link: string;
  /** Says that this job's result has replaced the last one on the screen. It may have a link of its own. */
  onShown(link?: string): void;
}

/** What a view may ask of the page around it. */
export interface PageHooks {
  cancel(): void;
  /** Says that an input has changed with no event of the form's. A small site then repeats its job. */
  inputChanged(): void;
  /** Starts a job, unless that would need a large download. */
  startIfSmall(): void;
  /** The same, but it also takes the place of a job under way, whose download goes on. */
  startInstead(): void;
  /** Cancels any job, and puts the settings of the result now shown in the form. It may have had local inputs too. */
  restore(link: string, localInputs: readonly string[]): void;
}

/** A task's own part of the page. */
export interface View {
  /** The main button's label. */
  readonly verb: string;
  /**
   * Whether a result follows from the form alone and replaces the last one. Then a job may be repeated when a setting
   * changes, and may take the place of one under way.
   */
  readonly repeatable: boolean;
  /** Returns a note on how it went. */
  run(job: Job): Promise<string>;
  hasInput(): boolean;
  /** Whether the form asks for more work than the site's own settings do. */
  isHeavy?(): boolean;
  /** Brings back what the tab showed before a reload. The link's settings are in the form by then. */
  resume?(): Promise<void>;
  /** The base's parts on demand that a job with the present inputs fetches whole. */
  partsNeeded?(): string[];
  /** What a link should carry in place of the form's own values. */
  linkFields(): Record<string, string>;
  /** The inputs that no link can carry, as a sentence would name them. */
  localInputs(): string[];
}

export const captionOf = (stack: Job["stacks"][number]): string =>
  Object.keys(stack).length ? `With ${Object.keys(stack).join(" + ")}` : "Without adapters";

export const numberIn = (values: FormData, name: string): number | undefined =>
  values.has(name) ? Number(values.get(name)) : undefined;
