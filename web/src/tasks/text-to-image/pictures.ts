// Pictures on the host: references on their way in, and the result on its way out.
import type { ReferenceImage } from "../../families/image-model.ts";
import type { Size } from "../../ops/ops.ts";
import { REFERENCE_LIMITS } from "./limits.ts";

const { largestArea, shortestSide, mostElongation } = REFERENCE_LIMITS;

export function toImageData(rgba: ArrayBuffer, { width, height }: Size): ImageData {
  const data = new Uint8ClampedArray(rgba);
  if (typeof ImageData === "undefined") return { data, width, height, colorSpace: "srgb" };
  return new ImageData(data, width, height);
}

function checkShape({ width, height }: Size, label: string): void {
  const [short, long] = [Math.min(width, height), Math.max(width, height)];
  if (short >= shortestSide && long <= mostElongation * short) return;
  throw new RangeError(
    `${label} is ${width} x ${height}. Each side must be at least ${shortestSide}, and at most ${mostElongation} times the other.`,
  );
}

async function pixelsOf(image: Blob | ImageData, label: string): Promise<ImageData> {
  if (!(image instanceof Blob)) {
    if (image?.data?.length !== image?.width * image?.height * 4)
      throw new TypeError(`${label} is no Blob or ImageData.`);
    checkShape(image, label);
    if (image.width * image.height <= largestArea) return image;
  }
  if (!globalThis.OffscreenCanvas) throw new TypeError(`${label} must be ImageData of at most a megapixel here.`);
  const bitmap = await createImageBitmap(image).catch((cause) => {
    throw new Error(`${label} is not a picture that this browser can read. Save it as PNG or JPEG.`, { cause });
  });
  try {
    checkShape(bitmap, label);
    const scale = Math.min(1, Math.sqrt(largestArea / (bitmap.width * bitmap.height)));
    const [width, height] = [Math.floor(bitmap.width * scale), Math.floor(bitmap.height * scale)];
    const context = new OffscreenCanvas(width, height).getContext("2d", {
      willReadFrequently: true,
    }) as OffscreenCanvasRenderingContext2D;
    context.imageSmoothingQuality = "high";
    context.drawImage(bitmap, 0, 0, width, height);
    return context.getImageData(0, 0, width, height);
  } finally {
    bitmap.close();
  }
}

/** Its middle, cropped so that each side is a multiple of `sideMultiple`. */
export async function readReference(
  image: Blob | ImageData,
  index: number,
  sideMultiple: number,
): Promise<ReferenceImage> {
  const whole = await pixelsOf(image, (image as File)?.name ?? `Reference image ${index + 1}`);
  const [width, height] = [whole.width - (whole.width % sideMultiple), whole.height - (whole.height % sideMultiple)];
  const [left, top] = [(whole.width - width) >> 1, (whole.height - height) >> 1];
  const values = new Float32Array(width * height * 3).map((_, i) => {
    const pixel = Math.floor(i / 3);
    const at = (top + Math.floor(pixel / width)) * whole.width + left + (pixel % width);
    // What is transparent goes on white. It would otherwise show as the black that it is stored as.
    const opacity = (whole.data[at * 4 + 3] as number) / 255;
    return Math.round((whole.data[at * 4 + (i % 3)] as number) * opacity + 255 * (1 - opacity)) / 127.5 - 1;
  });
  return { width, height, values };
}
