// The large pictures: the result, and beside it the base's.
import { element, elements } from "../../dom.ts";

/** Below this, a picture is enlarged so much that smoothing would only blur it. */
const SMALLEST_SMOOTH_SIDE = 256;

export interface Picture {
  /** Of its PNG. */
  readonly address: string;
  readonly width: number;
  readonly caption: string;
  /** The fragment that restores its settings. */
  readonly link: string;
}

const figureAt = (place: number) => elements(".pictures figure")[place] as HTMLElement;

export const settingsOf = ({ link }: Pick<Picture, "link">) => new URLSearchParams(link.slice(1));

export function showPicture(place: number, { address, width, caption, link }: Picture): void {
  const figure = figureAt(place);
  const [prompt, seed] = ["prompt", "seed"].map((name) => settingsOf({ link }).get(name) ?? "");
  const [picture, save] = [element<HTMLImageElement>("img", figure), element<HTMLAnchorElement>("a", figure)];
  Object.assign(picture, { src: address, alt: prompt || "A picture with no prompt", hidden: false });
  picture.classList.toggle("pixels", width < SMALLEST_SMOOTH_SIDE);
  const words = `${prompt?.slice(0, 60)} ${caption} ${seed}`.toLowerCase().match(/[\p{L}\p{N}]+/gu);
  Object.assign(save, { href: address, download: `${words?.join("-")}.png`, hidden: false });
  element(".caption", figure).textContent = caption;
  figure.hidden = false;
  showPreview(place);
}

/** The base's picture was painted from other settings, and is no fair comparison. */
export function clearComparison({ hidden }: { hidden: boolean }): void {
  const figure = figureAt(1);
  figure.hidden = hidden;
  for (const part of elements("img, a", figure)) part.hidden = true;
}

/** It covers the last picture until that is replaced. With no image, it goes. */
export function showPreview(place: number, image?: ImageData): void {
  const canvas = element<HTMLCanvasElement>("canvas", figureAt(place));
  canvas.hidden = !image;
  if (!image) return;
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}
