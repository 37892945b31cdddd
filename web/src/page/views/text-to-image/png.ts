// A saved picture carries the link that painted it, in a text chunk.
import { addMetadata, getMetadata } from "meta-png";

const KEYWORD = "webpack-lora";

export async function pngWithLink(image: ImageData, link: string): Promise<Blob> {
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  const plain = new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer());
  return new Blob([addMetadata(plain, KEYWORD, link.slice(1)) as Uint8Array<ArrayBuffer>], { type: "image/png" });
}

/** Nothing for any other picture. */
export async function linkIn(file: Blob): Promise<string | undefined> {
  try {
    const settings = getMetadata(new Uint8Array(await file.arrayBuffer()), KEYWORD);
    return settings?.includes("=") ? `#${settings}` : undefined;
  } catch {
    return undefined;
  }
}
