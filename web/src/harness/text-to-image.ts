import type { GenerateOptions } from "../api.ts";
import { type Call, withProbe } from "./probing.ts";
import { bytesOf, loaded, post } from "./session.ts";

/** Reference images come as base64 of their RGBA bytes. */
type Painting = Omit<GenerateOptions, "images"> & { images?: { width: number; rgba: string }[] };

export async function paint(call: Call<Painting>): Promise<void> {
  const images = call.options.images?.map(
    ({ width, rgba }) => new ImageData(new Uint8ClampedArray(bytesOf(rgba)), width),
  );
  const reports: Promise<unknown>[] = [];
  const onStep = (step: number, steps: number) => reports.push(post({ kind: "step", step, steps }));
  const onWarning = (message: string) => reports.push(post({ kind: "warning" }, message));
  const { data, width, height } = await withProbe(call, (options) =>
    loaded().generate({ ...options, images, onStep, onWarning }),
  );
  await Promise.all(reports);
  await post({ kind: "picture", width, height }, data);
}

export async function shownPicture(form: Element): Promise<number[]> {
  const picture = form.querySelector("figure img") as HTMLImageElement;
  await picture.decode();
  const { naturalWidth: width, naturalHeight: height } = picture;
  const context = new OffscreenCanvas(width, height).getContext("2d") as OffscreenCanvasRenderingContext2D;
  context.drawImage(picture, 0, 0);
  return [...context.getImageData(0, 0, width, height).data];
}
