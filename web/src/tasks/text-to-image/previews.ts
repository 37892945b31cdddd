// Previews of a picture under way. Within one picture, a latent pixel's colour is close to a linear function of its
// channels. That function is fitted to the decoding of a thumbnail of the latents, so no model needs a table.
import type { ImageModel } from "../../families/image-model.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Size } from "../../ops/ops.ts";
import { toImageData } from "./pictures.ts";

/** The thumbnail has about this many latent pixels for each channel. */
const SAMPLES_PER_CHANNEL = 8;
/** A side of it, in tokens. klein's then decodes in under 2% of the time of a step at 512 pixels. */
const MOST_TOKENS = 6;
const RIDGE = 1;

/** Reduces rows of [A | B] to [I | A⁻¹B], for a positive definite A. */
function solve(rows: readonly Float64Array[]): void {
  for (const [i, pivot] of rows.entries()) {
    pivot.set(pivot.map((value) => value / (pivot[i] as number)));
    for (const row of rows) {
      if (row !== pivot) row.set(row.map((value, j) => value - (row[i] as number) * (pivot[j] as number)));
    }
  }
}

/** Calls `visit` with each pixel of a picture that falls in one cell of a square of `cells` a side. Returns their count. */
function inCell({ width, height }: Size, cells: number, cell: number, visit: (x: number, y: number) => void): number {
  const span = (length: number, at: number) =>
    [Math.floor((at * length) / cells), Math.ceil(((at + 1) * length) / cells)] as const;
  const [[left, right], [top, bottom]] = [span(width, cell % cells), span(height, Math.floor(cell / cells))];
  for (let y = top; y < bottom; y++) for (let x = left; x < right; x++) visit(x, y);
  return (right - left) * (bottom - top);
}

/** For one picture. */
export class Previewer {
  /** Of the latent picture, and of a preview. */
  private readonly size: Size;
  /** Where each channel of each of a token's four pixels is. */
  private readonly columns: readonly (readonly number[])[];
  /** Red, green and blue for each channel, and last the offset's. */
  private colours = new Float64Array();

  constructor(
    private readonly gpu: Gpu,
    private readonly model: ImageModel,
    { width, height }: Size,
  ) {
    const { channels, columnOf } = model.latents;
    this.size = { width: (2 * width) / model.sideMultiple, height: (2 * height) / model.sideMultiple };
    this.columns = [0, 1, 2, 3].map((pixel) =>
      Array.from({ length: channels }, (_, channel) => columnOf(pixel, channel)),
    );
  }

  /** `step` counts from 1. The colours are fitted again as the picture takes shape, at steps 2, 4, 8 and so on. */
  async preview(context: ForwardContext, latents: Float32Array, step: number, steps: number): Promise<ImageData> {
    if (step === 1 || (Number.isInteger(Math.log2(step)) && step < steps)) await this.fit(context, latents);
    const { size, colours } = this;
    const rgba = new Uint8ClampedArray(4 * size.width * size.height).fill(255);
    for (let pixel = 0; pixel < size.width * size.height; pixel++) {
      const [first, columns] = this.placeOf(size.width, pixel % size.width, Math.floor(pixel / size.width));
      for (let colour = 0; colour < 3; colour++) {
        let level = colours[3 * columns.length + colour] as number;
        for (let i = 0; i < columns.length; i++) {
          level += (latents[first + (columns[i] as number)] as number) * (colours[3 * i + colour] as number);
        }
        rgba[4 * pixel + colour] = level;
      }
    }
    return toImageData(rgba.buffer, size);
  }

  /** Where a latent pixel's token begins, and where its channels are in that. */
  private placeOf(width: number, x: number, y: number): [number, readonly number[]] {
    const columns = this.columns[2 * (y & 1) + (x & 1)] as number[];
    return [((y >> 1) * (width >> 1) + (x >> 1)) * 4 * columns.length, columns];
  }

  private async fit(context: ForwardContext, latents: Float32Array): Promise<void> {
    const { gpu, model, size } = this;
    const { channels, decode } = model.latents;
    const tokens = Math.min(MOST_TOKENS, Math.ceil(Math.sqrt((SAMPLES_PER_CHANNEL * channels) / 4)));
    const [side, pixels] = [2 * tokens, tokens * model.sideMultiple];
    const thumbnail = new Float32Array(side * side * channels);
    // Each has a latent pixel's channels and 1, and is given the three colours that it decodes to.
    const samples = Array.from({ length: side * side }, (_, cell) => {
      const sums = new Float64Array(channels + 4);
      const count = inCell(size, side, cell, (x, y) => {
        const [first, columns] = this.placeOf(size.width, x, y);
        for (let i = 0; i < channels; i++)
          sums[i] = (sums[i] as number) + (latents[first + (columns[i] as number)] as number);
      });
      const [first, columns] = this.placeOf(side, cell % side, Math.floor(cell / side));
      const sample = sums.map((sum) => sum / count).fill(1, channels, channels + 1);
      for (const [i, column] of columns.entries()) thumbnail[first + column] = sample[i] as number;
      return sample;
    });

    const { ops } = context;
    const decoded = await ops.scopeAsync(async () => {
      const given = ops.upload(thumbnail, tokens * tokens, 4 * channels);
      return gpu.readBytes(ops.toPixels(await decode(context, given, { width: tokens, height: tokens })));
    });
    const rgba = new Uint8Array(decoded);
    const system = Array.from({ length: channels + 1 }, () => new Float64Array(channels + 4));
    for (const [cell, sample] of samples.entries()) {
      for (let colour = 0; colour < 3; colour++) {
        let sum = 0;
        const count = inCell({ width: pixels, height: pixels }, side, cell, (x, y) => {
          sum += rgba[4 * (y * pixels + x) + colour] as number;
        });
        sample[channels + 1 + colour] = sum / count;
      }
      for (const [i, row] of system.entries()) {
        for (let j = 0; j < row.length; j++)
          row[j] = (row[j] as number) + (sample[i] as number) * (sample[j] as number);
      }
    }
    for (const [i, row] of system.slice(0, channels).entries()) row[i] = (row[i] as number) + RIDGE;
    solve(system);
    this.colours = Float64Array.from(system.flatMap((row) => [...row.subarray(channels + 1)]));
  }
}
