// The harness's model, and its way of sending results to the command.
import type { Model } from "../api.ts";

let model: Model | undefined;

export function replaceModel(next: Model | undefined): void {
  model?.dispose();
  model = next;
}

export function loaded(): Model {
  if (!model) throw new Error("The site did not load.");
  return model;
}

export const bytesOf = (base64: string) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** The file that the command put in the page's one input. The browser reads it from disk, a piece at a time. */
export const givenFile = () => document.querySelector("input")?.files?.[0] as File;

/** Returns the answer, which is nearly always empty. */
export async function post(query: Record<string, string | number>, body: ArrayBufferView | Blob | string = "") {
  const search = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]));
  // As a Blob, because the debugging protocol would copy any other body to Playwright as text.
  const response = await fetch(`/message?${search}`, { method: "POST", body: new Blob([body as BlobPart]) });
  if (!response.ok) throw new Error(`A result was refused with status ${response.status}.`);
  return response.arrayBuffer();
}
