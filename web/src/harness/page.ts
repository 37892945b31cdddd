// Uses the site's real page as a visitor would. This runs in that page, and not in the harness's own.
import { shownReply } from "./chat.ts";
import { bytesOf } from "./session.ts";
import { shownTranscript } from "./speech-to-text.ts";
import { shownPicture } from "./text-to-image.ts";

const READERS = { shownReply, shownPicture, shownTranscript };

interface Visit {
  /** Without one, no job is started. */
  readonly reader: keyof typeof READERS | null;
  /** How long the page may go on showing the same status. */
  readonly seconds: number;
  /** Base64 of a file for the page's picker. */
  readonly file?: string | null;
}

const textOf = (selector: string) => document.querySelector(selector)?.textContent ?? "";

async function untilDone(seconds: number): Promise<void> {
  let [last, since] = ["", performance.now()];
  while (textOf("#status") !== "Done") {
    if (textOf("#problem")) throw new Error(textOf("#problem"));
    const status = `${textOf("#status")} ${textOf("#detail")}`.trim();
    if (status !== last) [last, since] = [status, performance.now()];
    if (performance.now() - since > 1000 * seconds) throw new Error(`it gets no further than "${status}".`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

function pick(input: HTMLInputElement, file: File): void {
  const transfer = new DataTransfer();
  transfer.items.add(file);
  input.files = transfer.files;
  input.dispatchEvent(new Event("change"));
}

export async function tryPage({ reader, seconds, file }: Visit): Promise<{ ours: boolean; shown?: unknown }> {
  const form = document.querySelector("#webpack-lora");
  if (!form) return { ours: false };
  const script = document.querySelector<HTMLScriptElement>("script[src*='assets/page.js']");
  // A module runs once, so this waits for the page's own run of it, and gets any error that it met.
  if (script) await import(script.src);
  const start = form.querySelector<HTMLButtonElement>("#start");
  if (start?.disabled !== false) throw new Error(textOf("#warning") || "its script never enables its button.");
  if (!reader) return { ours: true };
  if (file) pick(form.querySelector("#input-file") as HTMLInputElement, new File([bytesOf(file)], "input"));
  // A small site has started by itself.
  if (!textOf("#status")) start.click();
  await untilDone(seconds);
  return { ours: true, shown: await READERS[reader](form) };
}
