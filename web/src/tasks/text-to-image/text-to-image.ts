import type { GenerateOptions } from "../../api.ts";
import { Prompts } from "../../families/flux2/prompt-encoder.ts";
import { type SchedulerConfig, sigmas } from "../../families/flux2/schedule.ts";
import { type Flux2Config, flux2, positions, velocity } from "../../families/flux2/transformer.ts";
import { autoencoder, type VaeConfig } from "../../families/flux2/vae.ts";
import { type DecoderConfig, decoder } from "../../families/llama.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import type { Pass } from "../../model/context.ts";
import type { Tokenizer } from "../../model/tokenizer.ts";
import type { Weights } from "../../model/weights.ts";
import { blend, copy } from "../../ops/blend/blend.ts";
import { toPixels } from "../../ops/pixels/pixels.ts";
import { type Size, uploadFeatureMap } from "../../ops/shared/feature-map.ts";
import type { JobOptions, JobQueue } from "../../runtime/queue.ts";
import { finiteNumber, text, wholeNumber } from "../../support/arguments.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import type { ImageSettings } from "../../weights/site.ts";
import { readReference, toImageData } from "./pictures.ts";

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
    vae: autoencoder(weights, config.vae),
    weights,
  };
}

const MOST_STEPS = 1000;
const LONGEST_SIDE = 4096;

export class TextToImage {
  private readonly prompts: Prompts;
  private readonly tokenSide: number;

  constructor(
    private readonly queue: JobQueue,
    private readonly model: ReturnType<typeof klein>,
    tokenizer: Tokenizer,
    private readonly settings: ImageSettings,
    private readonly adapterSteps: () => number | undefined,
  ) {
    this.prompts = new Prompts(queue.gpu, model.textEncoder, model.weights.layers, tokenizer, settings);
    this.tokenSide = 2 ** model.config.vae.levels;
  }

  async generate(options: GenerateOptions & JobOptions): Promise<ImageData> {
    const { settings, model } = this;
    const prompt = text("prompt", options.prompt);
    const seed = wholeNumber("seed", options.seed ?? 0);
    const guidance = finiteNumber("guidance", options.guidance ?? settings.guidance);
    const { images = [] } = options;
    if (!Array.isArray(images)) throw new TypeError("images must be an array.");
    wholeNumber("The number of reference images", images.length, { most: settings.references });

    try {
      return await this.queue.run(options, async (pass) => {
        const { gpu } = pass;
        // Read here, where any earlier call to setAdapters has taken effect.
        const usualSteps = this.adapterSteps() ?? settings.steps;
        const steps = wholeNumber("steps", options.steps ?? usualSteps, { least: 1, most: MOST_STEPS });
        const pictures = await Promise.all(images.map((image, i) => readReference(image, i, this.tokenSide)));
        const usual = pictures[0] ?? settings;
        const size = { width: options.width ?? usual.width, height: options.height ?? usual.height };
        const grid = this.gridOf(size);
        // Now, and not after all the steps.
        gpu.memory.require(size.width * size.height * model.vae.leastBytesPerPixel);

        const guided = guidance > 1 && !model.config.distilled;
        const [wanted, unwanted] = await this.prompts.encode(pass, prompt, guided, options.probe);
        const references: Tensor[] = [];
        for (const { values, ...size } of pictures) {
          const upload = () => uploadFeatureMap(gpu, values, { ...size, channels: 3 });
          references.push(await gpu.scopeAsync(() => model.vae.encode(pass, upload())));
        }
        await gpu.trim();
        const grids = [grid, ...pictures.map((picture) => this.gridOf(picture))];
        const angles = positions(gpu, model.config.transformer, wanted.rows, grids);
        const levels = sigmas(model.config.scheduler, grid.width * grid.height, steps);
        // They stay in one buffer, so that every step has the same bind groups.
        const latents = this.noise(pass, seed, grid);
        const decode = async (pass: Pass) => toPixels(gpu, await model.vae.decode(pass, latents, grid));
        let preallocated = false;

        for (let step = 0; step < steps; step++) {
          const [sigma = 0, next = 0] = levels.slice(step);
          const timestep = Math.fround(sigma * model.config.scheduler.timesteps);
          const towards = (text: Tensor) =>
            gpu.scopeAsync(() => velocity(pass, model.transformer, latents, { text, references, timestep, angles }));
          await gpu.scopeAsync(async () => {
            let flow = await towards(wanted);
            if (unwanted) flow = blend(gpu, [flow, guidance], [await towards(unwanted), 1 - guidance]);
            copy(gpu, blend(gpu, [latents, 1], [flow, next - sigma]), latents);
          });
          await pass.reached("scheduler", latents);
          // While the GPU is busy with this step.
          if (step === 0 && model.weights.allResident) {
            preallocated = await gpu.preallocate(() => decode(pass.keeping({ observed: false })));
            if (!preallocated) gpu.releaseIdle();
          }
          await gpu.finish();
          options.onStep?.(step + 1, steps);
        }

        // The decoder's activations have other sizes, and are the largest of all.
        if (!preallocated) gpu.releaseIdle();
        const pixels = await gpu.readBytes(await decode(preallocated ? pass.keeping({ observed: true }) : pass));
        return toImageData(pixels, size);
      });
    } finally {
      this.queue.gpu.releaseIdle();
    }
  }

  /** A picture's size in tokens. */
  private gridOf(size: Size): Size {
    const { tokenSide } = this;
    for (const side of ["width", "height"] as const) {
      if (wholeNumber(side, size[side], { least: tokenSide, most: LONGEST_SIDE }) % tokenSide !== 0) {
        throw new RangeError(`${side} must be a multiple of ${tokenSide}, not ${size[side]}.`);
      }
    }
    return { width: size.width / tokenSide, height: size.height / tokenSide };
  }

  /** diffusers draws it a channel at a time, and a row here is a token. */
  private noise({ gpu }: Pass, seed: number, grid: Size): Tensor {
    const tokens = grid.width * grid.height;
    const { channels } = this.model.config.transformer;
    const drawn = new TorchGenerator(seed).normal(channels * tokens);
    const transposed = drawn.map((_, i) => drawn[(i % channels) * tokens + Math.floor(i / channels)] as number);
    return gpu.upload(transposed, tokens, channels);
  }
}
