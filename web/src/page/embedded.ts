// What differs when the page is shown by the <webpack-lora> element, in a frame of another page.
import { EMBEDDED, type HeightMessage } from "../support/iframe-protocol.ts";

export const isEmbedded = new URLSearchParams(location.search).has(EMBEDDED);

/** The page's own address, for someone who opens it by itself. */
export function standaloneAddress(): string {
  const address = new URL(location.href);
  if (isEmbedded) address.searchParams.delete(EMBEDDED);
  return address.href;
}

export function fitIntoFrame(): void {
  if (!isEmbedded) return;
  const root = document.documentElement;
  root.classList.add("embedded");
  // A link would otherwise replace the demo, in a frame that has no way back.
  document.head.append(Object.assign(document.createElement("base"), { target: "_blank" }));
  new ResizeObserver(() => {
    const message: HeightMessage = { webpackLoraHeight: Math.ceil(root.getBoundingClientRect().height) };
    parent.postMessage(message, "*");
  }).observe(root);
}
