// What the <webpack-lora> element and the page in its frame agree on. Either may be of an earlier release.

/** A key in the page's query. */
export const EMBEDDED = "embedded";

export interface HeightMessage {
  readonly webpackLoraHeight: number;
}
