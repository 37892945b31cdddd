// The Copy link button.
import { ownCards } from "./adapters.ts";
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

/** `inputs` are those of the view's that no link can carry. */
export function shareable(link: string, inputs: readonly string[]): Shareable {
  const settings = new URLSearchParams(link.slice(1));
  const on = [...settings].flatMap(([key, value]) => (value === "1" && /^use\.(.+)/s.exec(key)?.[1]) || []);
  const isOwn = (name: string) => settings.has(`own.${name}`) || ownCards().some((card) => card.name === name);
  const own = on.filter((name) => isOwn(name) && settings.get(`strength.${name}`) !== "0");
  return { link, local: [...inputs, ...own.map((name) => `your own LoRA ${name}`)] };
}

export const shareableNow = (view: View): Shareable => shareable(linkWith(view.linkFields()), view.localInputs());

/** From now on the button shares this result, whatever is typed into the form afterwards. Until then it shares the form. */
export function markShown(result: Shareable): void {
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
