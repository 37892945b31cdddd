// Previews of a picture under way. A latent pixel's colour is close to a linear function of its own channels and its
// neighbours'. That function is fitted once, to the decoding of a little noise, so no model needs a table.
import type { ImageModel } from "../../families/image-model.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Size } from "../../ops/ops.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import { toImageData } from "./pictures.ts";

/** A side of the noise, in tokens. klein decodes that at 128 pixels. */
const NOISE_TOKENS = 8;
/** About how far a picture's latents stray from their mean. */
const NOISE_DEVIATION = 0.7;
const RIDGE = 2;

/** Reduces rows of [A | B] to [I | A⁻¹B], for a positive definite A. */
function solve(rows: readonly Float64Array[]): void {
  for (const [i, pivot] of rows.entries()) {
    pivot.set(pivot.map((value) => value / (pivot[i] as number)));
    for (const row of rows) {
      if (row !== pivot) row.set(row.map((value, j) => value - (row[i] as number) * (pivot[j] as number)));
    }
  }
}

/** The mean of each pixel's 3 x 3 neighbourhood, with the edges repeated. values: [height, width, channels] */
function blurred(values: Float32Array, { width, height }: Size): Float32Array {
  const channels = values.length / (width * height);
  const along = (from: Float32Array, stride: number, length: number) =>
    from.map((value, i) => {
      const at = Math.floor(i / stride) % length;
      const [before, after] = [at > 0 ? i - stride : i, at < length - 1 ? i + stride : i];
      return ((from[before] as number) + value + (from[after] as number)) / 3;
    });
  return along(along(values, channels, width), channels * width, height);
}

/** x: [pixels, channels]. weights: [channels, 3] */
function mixed(x: Float32Array, weights: Float32Array): Float32Array {
  const channels = weights.length / 3;
  return new Float32Array((3 * x.length) / channels).map((_, i) => {
    const first = Math.floor(i / 3) * channels;
    let sum = 0;
    for (let c = 0; c < channels; c++) sum += (x[first + c] as number) * (weights[3 * c + (i % 3)] as number);
    return sum;
  });
}

/** Red, green and blue for each of a pixel's own channels, for each of its neighbourhood's, and for the offset. */
type Colours = Record<"own" | "nearby" | "offset", Float32Array>;

/** For one loaded model. */
export class Previewer {
  private colours: Colours | undefined;

  constructor(
    private readonly gpu: Gpu,
    private readonly model: ImageModel,
  ) {}

  async preview(context: ForwardContext, latents: Float32Array, picture: Size): Promise<ImageData> {
    this.colours ??= await this.fit(context);
    const { own, nearby, offset } = this.colours;
    const { sideMultiple } = this.model;
    const size = { width: (2 * picture.width) / sideMultiple, height: (2 * picture.height) / sideMultiple };
    const pixels = this.unpatchified(latents, size.width);
    // Blurring three colours is cheaper than blurring every channel, and gives the same.
    const [sharp, soft] = [mixed(pixels, own), blurred(mixed(pixels, nearby), size)];
    const rgba = new Uint8ClampedArray(4 * size.width * size.height).fill(255);
    sharp.forEach((level, i) => {
      rgba[i + Math.floor(i / 3)] = level + (soft[i] as number) + (offset[i % 3] as number);
    });
    return toImageData(rgba.buffer, size);
  }

  /** Tokens to [height, width, channels]. */
  private unpatchified(tokens: Float32Array, width: number): Float32Array {
    const { channels, columnOf } = this.model.latents;
    const pixels = new Float32Array(tokens.length);
    for (let pixel = 0; pixel < tokens.length / channels; pixel++) {
      const [x, y] = [pixel % width, Math.floor(pixel / width)];
      const first = ((y >> 1) * (width >> 1) + (x >> 1)) * 4 * channels;
      for (let c = 0; c < channels; c++) {
        pixels[pixel * channels + c] = tokens[first + columnOf(2 * (y & 1) + (x & 1), c)] as number;
      }
    }
    return pixels;
  }

  /** A token's four pixels are alike, as a picture's mostly are. */
  private noise(): Float32Array {
    const { channels, columnOf } = this.model.latents;
    const drawn = new TorchGenerator(0).normal(NOISE_TOKENS ** 2 * channels);
    const tokens = new Float32Array(4 * drawn.length);
    drawn.forEach((value, i) => {
      const first = 4 * (i - (i % channels));
      for (const pixel of [0, 1, 2, 3]) tokens[first + columnOf(pixel, i % channels)] = NOISE_DEVIATION * value;
    });
    return tokens;
  }

  /** Ridge regression, from each latent pixel of the noise to the mean of the pixels that it decodes to. */
  private async fit(context: ForwardContext): Promise<Colours> {
    const { channels, decode } = this.model.latents;
    const { ops } = context;
    const noise = this.noise();
    const decoded = await ops.scopeAsync(async () => {
      const given = ops.upload(noise, NOISE_TOKENS ** 2, 4 * channels);
      const picture = await decode(context, given, { width: NOISE_TOKENS, height: NOISE_TOKENS });
      return this.gpu.readBytes(ops.toPixels(picture));
    });

    const [side, scale, inputs] = [2 * NOISE_TOKENS, this.model.sideMultiple / 2, 2 * channels + 1];
    const own = this.unpatchified(noise, side);
    const nearby = blurred(own, { width: side, height: side });
    const system = Array.from({ length: inputs }, () => new Float64Array(inputs + 3));
    for (let pixel = 0; pixel < side * side; pixel++) {
      const of = (values: Float32Array) => values.subarray(pixel * channels, (pixel + 1) * channels);
      const corner = scale * (Math.floor(pixel / side) * side * scale + (pixel % side));
      const colour = meanColour(new Uint8Array(decoded, 4 * corner), scale, side * scale);
      const sample = [...of(own), ...of(nearby), 1, ...colour];
      for (const [i, row] of system.entries()) {
        row.set(row.map((sum, j) => sum + (sample[i] as number) * (sample[j] as number)));
      }
    }
    for (const [i, row] of system.slice(0, -1).entries()) row[i] = (row[i] as number) + RIDGE;
    solve(system);
    const solved = Float32Array.from(system.flatMap((row) => [...row.subarray(inputs)]));
    return { own: solved.slice(0, 3 * channels), nearby: solved.slice(3 * channels, -3), offset: solved.slice(-3) };
  }
}

/** Of the square of `side` pixels at the start of `rgba`, whose lines are `width` pixels long. */
function meanColour(rgba: Uint8Array, side: number, width: number): number[] {
  return [0, 1, 2].map((colour) => {
    let sum = 0;
    for (let y = 0; y < side; y++) for (let x = 0; x < side; x++) sum += rgba[4 * (y * width + x) + colour] as number;
    return sum / side ** 2;
  });
}
