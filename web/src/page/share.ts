// The Copy link button.
import { adapterBytes, chosenAdapters } from "./adapters.ts";
import { element } from "./dom.ts";
import { isEmbedded, standaloneAddress } from "./embedded.ts";
import { linkWith, showLink } from "./link.ts";
import type { View } from "./views/view.ts";

export interface Shareable {
  readonly link: string;
  /** What the result needs that stays on this device. */
  readonly local: readonly string[];
}

const note = element("#shared");
let shown: Shareable | undefined;
let timer: ReturnType<typeof setTimeout> | undefined;

export function shareableNow(view: View): Shareable {
  const own = Object.keys(chosenAdapters()).filter((name) => !adapterBytes.has(name));
  return {
    link: linkWith(view.linkFields()),
    local: [...view.localInputs(), ...own.map((name) => `your own LoRA ${name}`)],
  };
}

/** From now on the button shares this result, whatever is typed into the form afterwards. With none, it shares the form. */
export function markShown(result: Shareable | undefined): void {
  shown = result;
  note.replaceChildren();
}

export function watchShare(view: View): void {
  element("#share").addEventListener("click", async () => {
    const { link, local } = shown ?? shareableNow(view);
    clearTimeout(timer);
    if (local.length) {
      note.textContent = `No link can open this, because it needs ${local.join(" and ")}, which only this device has.`;
      return;
    }
    showLink(link);
    const copied = await navigator.clipboard?.writeText(standaloneAddress()).then(
      () => true,
      () => false,
    );
    note.textContent = copied
      ? "Link copied."
      : isEmbedded
        ? standaloneAddress()
        : "Copy the link from the address bar.";
    if (copied || !isEmbedded) timer = setTimeout(() => note.replaceChildren(), 5000);
  });
}
