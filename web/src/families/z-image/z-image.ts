// diffusers' ZImagePipeline: a text encoder, a transformer, a scheduler and an autoencoder.
import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Ops, Size } from "../../ops/ops.ts";
import { TUNABLE_OPS } from "../../ops/tunables.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import { PromptEncoder, type PromptSettings, pipelineLayout } from "../diffusion/prompt-encoder.ts";
import { eulerStep, trainingSigma } from "../diffusion/scheduler.ts";
import { autoencoder, type VaeConfig } from "../diffusion/vae.ts";
import type { Family, ModelParts } from "../family.ts";
import type { Denoiser, FlowMatchingModel, ImageModel, ImageRequest } from "../image-model.ts";
import type { DecoderConfig } from "../llama.ts";
import { sigmas, type ZImageSchedulerConfig } from "./schedule.ts";
import { condition, GATE_AND_UP, type TransformerConfig, transformer, velocity } from "./transformer.ts";

export interface ZImageConfig {
  readonly text_encoder: DecoderConfig;
  readonly transformer: TransformerConfig;
  readonly vae: VaeConfig;
  readonly scheduler: ZImageSchedulerConfig;
}

/** In the order in which they are packed, so that loading reads each shard once. */
function networks(parts: ModelParts<ZImageConfig, PromptSettings>) {
  const { weights, config } = parts;
  return {
    config,
    prompts: new PromptEncoder({ ...parts, config: config.text_encoder }, { thinking: true, padded: false }),
    transformer: transformer(weights, config.transformer),
    vae: autoencoder(weights, config.vae),
  };
}

type Networks = ReturnType<typeof networks>;

/** diffusers draws a latent picture a channel at a time, and a token holds four of its pixels in turn. */
function noise(ops: Ops, seed: number, { width, height }: Size, channels: number): Tensor {
  const [tokens, depth] = [width * height, channels / 4];
  const drawn = new TorchGenerator(seed).normal(channels * tokens);
  const patches = drawn.map((_, i) => {
    const [token, pixel] = [Math.floor(i / channels), Math.floor((i % channels) / depth)];
    const [y, x] = [2 * Math.floor(token / width) + (pixel >> 1), 2 * (token % width) + (pixel & 1)];
    return drawn[(i % depth) * 4 * tokens + y * 2 * width + x] as number;
  });
  return ops.upload(patches, tokens, channels);
}

/** The pipeline's time runs the other way from the scheduler's, and always over 1000 timesteps. */
function progressAt({ config }: Networks, sigma: number): number {
  const f = Math.fround;
  return f(f(1000 - f(sigma * config.scheduler.timesteps)) / 1000);
}

const flowOf = (model: Networks): FlowMatchingModel => ({
  component: "transformer",
  // Attention, as in diffusers' DreamBooth script.
  defaultTargets: ["to_q", "to_k", "to_v", "to_out.0"],
  encodePicture: model.vae.encode,
  encodePrompt: async (context, prompt) => (await model.prompts.encode(context, prompt))[0],
  noiseLevel: (draw) => trainingSigma(model.config.scheduler, draw),
  async velocity(context, latents, { text, size, level }) {
    const given = await condition(context, model.transformer, text, model.vae.gridOf(size));
    return velocity(context, model.transformer, latents, { ...given, progress: progressAt(model, level) });
  },
});

const isGuided = (guidance: number): boolean => guidance > 0;

async function startDenoising(context: ForwardContext, model: Networks, request: ImageRequest): Promise<Denoiser> {
  const { config, vae } = model;
  const grid = vae.gridOf(request.size);
  const negative = isGuided(request.guidance) ? request.negativePrompt : undefined;
  const [text, negativeText] = await model.prompts.encode(context, request.prompt, negative);
  const prompt = await condition(context, model.transformer, text, grid);
  const negativePrompt = negativeText && (await condition(context, model.transformer, negativeText, grid));
  await context.trim();
  const latents = noise(context.ops, request.seed, grid, config.transformer.channels);

  return {
    step: eulerStep({
      latents,
      sigmas: sigmas(config.scheduler, latents.rows, request.steps),
      prompt,
      negativePrompt,
      // This pipeline's guidance counts from 0.
      guidance: 1 + request.guidance,
      velocity: (context, given, sigma) =>
        velocity(context, model.transformer, latents, { ...given, progress: progressAt(model, sigma) }),
    }),
    decode: (context) => vae.decode(context, latents, grid),
  };
}

export const zImage: Family<ImageModel, ZImageConfig, PromptSettings> = {
  tunedOps: TUNABLE_OPS,
  layout: () => pipelineLayout([GATE_AND_UP]),
  build(parts) {
    const model = networks(parts);
    return {
      name: "Z-Image",
      edits: false,
      sideMultiple: model.vae.tokenSide,
      isGuided,
      latents: model.vae.latentSpace(model.config.transformer.channels),
      measurePrompt: (prompt) => model.prompts.measure(prompt),
      minBytesPerPixel: model.vae.minBytesPerPixel,
      startDenoising: (context, request) => startDenoising(context, model, request),
      flow: flowOf(model),
    };
  },
};
