import type { Model, Strength } from "../../api.ts";
import type { OwnAdapter } from "../../own/adapter.ts";

export type Stack = Readonly<Record<string, Strength>>;
/** Shows a phase of work. Without `share`, how much is left is not known. */
export type ShowWork = (phase: string, detail?: string, share?: number) => void;

/** What the panel asks of the page. It is a script of its own, so it cannot import the page's state. */
export interface Host {
  readonly site: URL;
  adapterNames(): string[];
  chosenAdapters(): Stack;
  /** With those of the base's parts on demand that training needs whole. */
  bytesToFetch(): number;
  /** Says that training has fetched those parts. */
  noteFetched(): void;
  modelWith(stack: Stack, signal: AbortSignal, show: ShowWork): Promise<Model>;
  forgetModel(): void;
  /** Stops the page's own work, and returns the function that lets it go on. The page may ask for a `pause`. */
  takeGpu(pause: () => void): Promise<() => void>;
  /** Lists a trained adapter, turns it on with those that it was trained over, and compares them with the base. */
  adopt(adapter: OwnAdapter, beside: readonly string[], prompt: string | undefined): Promise<void>;
  /** Only lists it. */
  list(adapter: OwnAdapter): Promise<void>;
  markUnfinished(unfinished: boolean): void;
}
