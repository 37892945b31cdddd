import type { GenerateOptions } from "../api.ts";
import type { Tensor } from "../gpu/tensor.ts";
import { blend } from "../kernels/blend.ts";
import { type DecoderConfig, decoder, encode } from "../models/decoder.ts";
import { type Flux2Config, flux2, positions, velocity } from "../models/flux2.ts";
import type { Pass } from "../models/pass.ts";
import { type VaeConfig, vaeDecoder } from "../models/vae.ts";
import type { Weights } from "../models/weights.ts";
import type { ImageSettings } from "../weights/site.ts";
import type { Engine, JobOptions } from "./engine.ts";
import { finite, text, whole } from "./options.ts";
import { TorchGenerator } from "./random.ts";
import { type SchedulerConfig, sigmas } from "./schedule.ts";
import type { Tokenizer } from "./tokenizer.ts";

export interface KleinConfig {
  readonly distilled: boolean;
  readonly text_encoder: DecoderConfig;
  readonly transformer: Flux2Config;
  readonly vae: VaeConfig;
  readonly scheduler: SchedulerConfig;
}

export function klein(weights: Weights, config: KleinConfig) {
  return {
    config,
    textEncoder: decoder(weights, config.text_encoder, "text_encoder"),
    transformer: flux2(weights, config.transformer),
    decode: vaeDecoder(weights, config.vae),
  };
}

const MOST_STEPS = 1000;
const LONGEST_SIDE = 4096;

/** The picture's size in tokens. */
interface Grid {
  readonly width: number;
  readonly height: number;
}

export class TextToImage {
  constructor(
    private readonly engine: Engine,
    private readonly model: ReturnType<typeof klein>,
    private readonly tokenizer: Tokenizer,
    private readonly settings: ImageSettings,
    private readonly adapterSteps: () => number | undefined,
  ) {}

  async generate(options: GenerateOptions & JobOptions): Promise<ImageData> {
    const { settings, model } = this;
    const prompt = text("prompt", options.prompt);
    const seed = whole("seed", options.seed ?? 0);
    const guidance = finite("guidance", options.guidance ?? settings.guidance);
    const grid = {
      width: this.tokensAlong("width", options.width ?? settings.width),
      height: this.tokensAlong("height", options.height ?? settings.height),
    };

    try {
      return await this.engine.run(options, async (pass) => {
        const { gpu } = pass;
        // Read here, where any earlier call to setAdapters has taken effect.
        const usualSteps = this.adapterSteps() ?? settings.steps;
        const steps = whole("steps", options.steps ?? usualSteps, { least: 1, most: MOST_STEPS });
        const wanted = await this.encodePrompt(pass, prompt, options);
        const unwanted = guidance > 1 && !model.config.distilled && (await this.encodePrompt(pass, "", options));
        const angles = positions(gpu, model.config.transformer, settings.prompt_length, grid);
        const levels = sigmas(model.config.scheduler, grid.width * grid.height, steps);
        let latents = this.noise(pass, seed, grid);

        for (let step = 0; step < steps; step++) {
          const [sigma = 0, next = 0] = levels.slice(step);
          const timestep = Math.fround(sigma * model.config.scheduler.timesteps);
          const before = latents;
          const towards = (text: Tensor) =>
            gpu.scopeAsync(() => velocity(pass, model.transformer, before, { text, timestep, angles }));
          latents = await gpu.scopeAsync(async () => {
            let flow = await towards(wanted);
            if (unwanted) flow = blend(gpu, [flow, guidance], [await towards(unwanted), 1 - guidance]);
            return blend(gpu, [before, 1], [flow, next - sigma]);
          });
          gpu.free(before);
          await pass.reached("scheduler", latents);
          await gpu.finish();
          options.onStep?.(step + 1, steps);
        }

        // The decoder's activations have other sizes, and are the largest of all.
        gpu.releaseIdle();
        const picture = await model.decode(pass, { ...latents, ...grid });
        return toImageData(await gpu.read(picture), picture.width, picture.height);
      });
    } finally {
      this.engine.gpu.releaseIdle();
    }
  }

  private tokensAlong(side: string, pixels: number): number {
    const tokenSide = 2 ** this.model.config.vae.levels;
    if (whole(side, pixels, { least: tokenSide, most: LONGEST_SIDE }) % tokenSide !== 0) {
      throw new RangeError(`${side} must be a multiple of ${tokenSide}, not ${pixels}.`);
    }
    return pixels / tokenSide;
  }

  private async encodePrompt(pass: Pass, prompt: string, { probe }: JobOptions): Promise<Tensor> {
    const { prompt_length: length, text_layers: taps } = this.settings;
    const rendered = this.tokenizer.render([{ role: "user", content: prompt }], { enable_thinking: false });
    const real = this.tokenizer.encode(rendered, { specials: true }).slice(0, length);
    const tokens = [...real, ...new Array<number>(length - real.length).fill(this.tokenizer.padId)];
    await probe?.record("tokens", Float32Array.from(tokens), 1);
    return pass.gpu.scopeAsync(() => encode(pass, this.model.textEncoder, tokens, { real: real.length, taps }));
  }

  /** diffusers draws it a channel at a time, and a row here is a token. */
  private noise({ gpu }: Pass, seed: number, grid: Grid): Tensor {
    const tokens = grid.width * grid.height;
    const { channels } = this.model.config.transformer;
    const drawn = new TorchGenerator(seed).normal(channels * tokens);
    const transposed = drawn.map((_, i) => drawn[(i % channels) * tokens + Math.floor(i / channels)] as number);
    return gpu.upload(transposed, tokens, channels);
  }
}

function toImageData(rgb: Float32Array, width: number, height: number): ImageData {
  if (!rgb.every(Number.isFinite)) throw new Error("The picture overflowed. Lower the adapter's strength.");
  const data = new Uint8ClampedArray(width * height * 4).fill(255);
  rgb.forEach((value, i) => {
    data[i + Math.floor(i / 3)] = (value / 2 + 0.5) * 255;
  });
  if (typeof ImageData === "undefined") return { data, width, height, colorSpace: "srgb" };
  return new ImageData(data, width, height);
}
