// Pictures on the host: references on their way in, and the result on its way out.
import type { ReferenceImage } from "../../families/image-model.ts";
import type { Size } from "../../ops/ops.ts";
import { decodePicture } from "../../support/decode-picture.ts";
import { REFERENCE_LIMITS } from "./limits.ts";

const { largestArea, shortestSide, maxElongation } = REFERENCE_LIMITS;

export function toImageData(rgba: ArrayBuffer, { width, height }: Size): ImageData {
  const data = new Uint8ClampedArray(rgba);
  if (typeof ImageData === "undefined") return { data, width, height, colorSpace: "srgb" };
  return new ImageData(data, width, height);
}

function checkShape({ width, height }: Size, label: string): void {
  const [short, long] = [Math.min(width, height), Math.max(width, height)];
  if (short >= shortestSide && long <= maxElongation * short) return;
  throw new RangeError(
    `${label} is ${width} x ${height}. Each side must be at least ${shortestSide}, and at most ${maxElongation} times the other.`,
  );
}

/** The size of the pixels that are wanted, and that of the whole picture, which is centred on them. */
type Fit = (original: Size) => { frame: Size; drawn: Size };

/** Firefox's canvas has no quality to set, and shrinks a picture by skipping pixels. Its bitmaps do filter. */
function resized(bitmap: ImageBitmap, { width, height }: Size): Promise<ImageBitmap> {
  const size = { resizeWidth: Math.round(width), resizeHeight: Math.round(height) };
  return createImageBitmap(bitmap, { ...size, resizeQuality: "high" }).finally(() => bitmap.close());
}

async function pixelsOf(image: Blob | ImageData, label: string, fit: Fit, needed: string): Promise<ImageData> {
  if (!(image instanceof Blob)) {
    if (image?.data?.length !== image?.width * image?.height * 4)
      throw new TypeError(`${label} is no Blob or ImageData.`);
    const { frame } = fit(image);
    if (frame.width === image.width && frame.height === image.height) return image;
  }
  if (!globalThis.OffscreenCanvas) throw new TypeError(`${label} must be ImageData of ${needed} here.`);
  let bitmap = await decodePicture(image, label);
  try {
    const { frame, drawn } = fit(bitmap);
    const { width, height } = frame;
    const context = new OffscreenCanvas(width, height).getContext("2d", {
      willReadFrequently: true,
    }) as OffscreenCanvasRenderingContext2D;
    if (context.imageSmoothingQuality) context.imageSmoothingQuality = "high";
    else if (drawn.width < bitmap.width) bitmap = await resized(bitmap, drawn);
    context.drawImage(bitmap, (width - drawn.width) / 2, (height - drawn.height) / 2, drawn.width, drawn.height);
    return context.getImageData(0, 0, width, height);
  } finally {
    bitmap.close();
  }
}

/** The largest square in its middle, scaled to this side. */
export function readSquare(image: Blob | ImageData, label: string, side: number): Promise<ImageData> {
  const fit: Fit = ({ width, height }) => {
    const scale = side / Math.min(width, height);
    return { frame: { width: side, height: side }, drawn: { width: width * scale, height: height * scale } };
  };
  return pixelsOf(image, label, fit, `${side} x ${side}`);
}

export async function readReference(
  image: Blob | ImageData,
  index: number,
  sideMultiple: number,
): Promise<ReferenceImage> {
  const label = (image as File)?.name ?? `Reference image ${index + 1}`;
  const fit: Fit = ({ width, height }) => {
    checkShape({ width, height }, label);
    const scale = Math.min(1, Math.sqrt(largestArea / (width * height)));
    const frame = { width: Math.floor(width * scale), height: Math.floor(height * scale) };
    return { frame, drawn: frame };
  };
  return middleOf(await pixelsOf(image, label, fit, "at most a megapixel"), sideMultiple);
}

/** Its middle, cropped so that each side is a multiple of `sideMultiple`. */
export function middleOf(whole: ImageData, sideMultiple: number): ReferenceImage {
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
