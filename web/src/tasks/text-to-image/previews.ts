// Previews of a picture under way. A latent pixel's colour is close to a linear function of its channels, and that
// function is fitted to this model's own decoder, so it needs no table for each model.
import type { ImageModel } from "../../families/image-model.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Size } from "../../ops/ops.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import { toImageData } from "./pictures.ts";

/** Of one picture's latent pixels. */
const MOST_SAMPLES = 1024;
const RIDGE = 0.01;

/** Reduces rows of [A | B] to [I | A⁻¹B], for a positive definite A. */
function solved(system: readonly Float64Array[]): Float64Array[] {
  const rows = system.map((row) => row.slice());
  for (const [i, pivot] of rows.entries()) {
    pivot.set(pivot.map((value) => value / (pivot[i] as number)));
    for (const row of rows) {
      if (row !== pivot) row.set(row.map((value, j) => value - (row[i] as number) * (pivot[j] as number)));
    }
  }
  return rows;
}

export class Previewer {
  /** The normal equations of least squares: a row for each channel and one for the offset, with red, green and blue last. */
  private readonly system: Float64Array[];
  /** For each of those rows, what it adds to the three colours. */
  private colours: Float64Array | undefined;

  constructor(private readonly model: ImageModel) {
    const terms = model.latents.channels + 1;
    this.system = Array.from({ length: terms }, (_, i) => new Float64Array(terms + 3).fill(RIDGE, i, i + 1));
  }

  /** Before the first picture, it has only a small patch of noise to learn from. */
  async prepare(gpu: Gpu, context: ForwardContext): Promise<void> {
    if (this.colours) return;
    const { ops } = context;
    const { channels, columnOf, decode } = this.model.latents;
    const side = Math.ceil(Math.sqrt(2 * channels));
    const [grid, width] = [{ width: side, height: side }, 4 * channels];
    const noise = new TorchGenerator(0).normal(side * side * width);
    // A token's four pixels are alike, as they are in a picture.
    const latents = noise.map((value) => value / 2);
    for (let first = 0; first < noise.length; first += width) {
      for (let i = 0; i < width; i++) {
        const [own, shared] = [first + columnOf(i % 4, i >> 2), first + columnOf(0, i >> 2)];
        latents[own] = (latents[own] as number) + (noise[(shared + width) % noise.length] as number) / 2;
      }
    }
    const rgba = await ops.scopeAsync(async () => {
      const picture = await decode(context, ops.upload(latents, side * side, width), grid);
      return gpu.readBytes(ops.toPixels(picture));
    });
    gpu.releaseIdle();
    this.learn(latents, grid, new Uint8Array(rgba));
  }

  /** From latents and the picture that they decoded to. `grid` is in tokens. */
  learn(latents: Float32Array, grid: Size, rgba: Uint8Array): void {
    const { system, model } = this;
    const [side, pixels, terms] = [model.sideMultiple / 2, 4 * grid.width * grid.height, system.length];
    const sample = new Float64Array(terms + 3);
    for (let pixel = 0; pixel < pixels; pixel += Math.ceil(pixels / MOST_SAMPLES) | 1) {
      const [x, y] = [pixel % (2 * grid.width), Math.floor(pixel / (2 * grid.width))];
      this.readTerms(latents, grid, x, y, sample.fill(0));
      for (let i = 0; i < 3 * side * side; i++) {
        const [across, down] = [x * side + (Math.floor(i / 3) % side), y * side + Math.floor(i / 3 / side)];
        const level = rgba[4 * (down * 2 * grid.width * side + across) + (i % 3)] as number;
        sample[terms + (i % 3)] = (sample[terms + (i % 3)] as number) + level / side ** 2;
      }
      for (const [i, row] of system.entries()) {
        for (let j = 0; j < row.length; j++)
          row[j] = (row[j] as number) + (sample[i] as number) * (sample[j] as number);
      }
    }
    this.colours = Float64Array.from(solved(system).flatMap((row) => [...row.subarray(terms)]));
  }

  /** One pixel for each of the latent picture's. */
  preview(latents: Float32Array, grid: Size): ImageData {
    const [width, height, colours] = [2 * grid.width, 2 * grid.height, this.colours as Float64Array];
    const [rgba, terms] = [new Uint8ClampedArray(4 * width * height).fill(255), new Float64Array(this.system.length)];
    for (let pixel = 0; pixel < width * height; pixel++) {
      this.readTerms(latents, grid, pixel % width, Math.floor(pixel / width), terms);
      for (let colour = 0; colour < 3; colour++) {
        let level = 0;
        for (let i = 0; i < terms.length; i++) level += (terms[i] as number) * (colours[3 * i + colour] as number);
        rgba[4 * pixel + colour] = level;
      }
    }
    return toImageData(rgba.buffer, { width, height });
  }

  /** A latent pixel's channels, and then 1. */
  private readTerms(latents: Float32Array, grid: Size, x: number, y: number, into: Float64Array): void {
    const { channels, columnOf } = this.model.latents;
    const [token, pixel] = [((y >> 1) * grid.width + (x >> 1)) * 4 * channels, 2 * (y & 1) + (x & 1)];
    for (let channel = 0; channel < channels; channel++)
      into[channel] = latents[token + columnOf(pixel, channel)] as number;
    into[channels] = 1;
  }
}
