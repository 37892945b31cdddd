// diffusers' Flux2KleinPipeline: a text encoder, a transformer, a scheduler and an autoencoder.
import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Ops } from "../../ops/ops.ts";
import { TUNABLE_OPS } from "../../ops/tunables.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import { PromptEncoder, type PromptSettings, pipelineLayout } from "../diffusion/prompt-encoder.ts";
import { eulerStep, type SchedulerConfig, trainingSigma } from "../diffusion/scheduler.ts";
import { autoencoder, type VaeConfig } from "../diffusion/vae.ts";
import type { Family, ModelParts } from "../family.ts";
import type { Denoiser, FlowMatchingModel, ImageModel, ImageRequest } from "../image-model.ts";
import type { DecoderConfig } from "../llama.ts";
import { sigmas } from "./schedule.ts";
import { positions, type TransformerConfig, transformer, velocity } from "./transformer.ts";

export interface KleinConfig {
  readonly distilled: boolean;
  readonly text_encoder: DecoderConfig;
  readonly transformer: TransformerConfig;
  readonly vae: VaeConfig;
  readonly scheduler: SchedulerConfig;
}

/** In the order in which they are packed, so that loading reads each shard once. */
function networks(parts: ModelParts<KleinConfig, PromptSettings>) {
  const { weights, config } = parts;
  return {
    config,
    prompts: new PromptEncoder({ ...parts, config: config.text_encoder }, { thinking: false, padded: true }),
    transformer: transformer(weights, config.transformer),
    vae: autoencoder(weights, config.vae),
  };
}

/** diffusers draws it a channel at a time, and a row here is a token. */
function noise(ops: Ops, seed: number, tokens: number, channels: number): Tensor {
  const drawn = new TorchGenerator(seed).normal(channels * tokens);
  const transposed = drawn.map((_, i) => drawn[(i % channels) * tokens + Math.floor(i / channels)] as number);
  return ops.upload(transposed, tokens, channels);
}

type Networks = ReturnType<typeof networks>;

const flowOf = (model: Networks): FlowMatchingModel => ({
  component: "transformer",
  // The picture's attention, as in diffusers' DreamBooth script.
  defaultTargets: ["to_q", "to_k", "to_v", "to_out.0", "to_qkv_mlp_proj", "attn.to_out"],
  encodePicture: model.vae.encode,
  encodePrompt: async (context, prompt) => (await model.prompts.encode(context, prompt))[0],
  noiseLevel: (draw) => trainingSigma(model.config.scheduler, draw),
  velocity(context, latents, { text, size, level }) {
    const { transformer, scheduler } = model.config;
    const angles = positions(context.ops, transformer, text.rows, [model.vae.gridOf(size)]);
    const timestep = Math.fround(level * scheduler.timesteps);
    return velocity(context, model.transformer, latents, { text, references: [], timestep, angles });
  },
});

const isGuided = (config: KleinConfig, guidance: number): boolean => guidance > 1 && !config.distilled;

async function startDenoising(context: ForwardContext, model: Networks, request: ImageRequest): Promise<Denoiser> {
  const { ops } = context;
  const { config, vae } = model;
  const { guidance } = request;

  const negative = isGuided(config, guidance) ? request.negativePrompt : undefined;
  const [prompt, negativePrompt] = await model.prompts.encode(context, request.prompt, negative);
  const references: Tensor[] = [];
  for (const picture of request.references) references.push(await vae.encode(context, picture));
  await context.trim();
  const grid = vae.gridOf(request.size);
  const angles = positions(ops, config.transformer, prompt.rows, [grid, ...request.references.map(vae.gridOf)]);
  const latents = noise(ops, request.seed, grid.width * grid.height, config.transformer.channels);

  return {
    step: eulerStep({
      latents,
      sigmas: sigmas(config.scheduler, latents.rows, request.steps),
      prompt,
      negativePrompt,
      guidance,
      velocity(context, text, sigma) {
        const timestep = Math.fround(sigma * config.scheduler.timesteps);
        return velocity(context, model.transformer, latents, { text, references, timestep, angles });
      },
    }),
    decode: (context) => vae.decode(context, latents, grid),
  };
}

export const klein: Family<ImageModel, KleinConfig, PromptSettings> = {
  tunedOps: TUNABLE_OPS,
  layout: () => pipelineLayout(),
  build(parts) {
    const model = networks(parts);
    return {
      name: "FLUX.2-klein",
      edits: true,
      sideMultiple: model.vae.tokenSide,
      isGuided: (guidance) => isGuided(model.config, guidance),
      latents: model.vae.latentSpace(model.config.transformer.channels),
      measurePrompt: (prompt) => model.prompts.measure(prompt),
      minBytesPerPixel: model.vae.minBytesPerPixel,
      startDenoising: (context, request) => startDenoising(context, model, request),
      flow: flowOf(model),
    };
  },
};
