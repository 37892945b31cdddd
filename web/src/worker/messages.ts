import type { AdapterInfo, DeviceInfo } from "../api.ts";

export const CALLBACKS = ["onPreview", "onProgress", "onStep", "onText", "onToken", "onUnkept", "onWarning"] as const;
export type Callback = (typeof CALLBACKS)[number];

/** A call to the worker. A stream is asked for again, under the same id, for each of its pieces. */
export interface Request {
  readonly id: number;
  /** "end" cancels the call with this id, and has no answer. */
  readonly method:
    | "load"
    | "setAdapters"
    | "addAdapter"
    | "removeAdapter"
    | "exportAdapter"
    | "generate"
    | "stream"
    | "complete"
    | "transcribe"
    | "train"
    | "end";
  /** The method's first argument, where that is not its options. */
  readonly subject?: unknown;
  readonly options?: object;
  /** Those that the caller gave, since a preview is made only for one who wants it. */
  readonly callbacks?: readonly Callback[];
}

export type Outcome =
  { readonly value: unknown } | { readonly error: Pick<Error, "name" | "message"> & { readonly code?: string } };

export type Answer = { readonly id: number } & (
  | { readonly callback: Callback; readonly values: readonly unknown[] }
  | (Outcome & { readonly adapters: readonly AdapterInfo[]; readonly device: DeviceInfo | undefined })
);
