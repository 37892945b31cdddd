// diffusers' Flux2KleinPipeline: a text encoder, a transformer, a scheduler and an autoencoder.
import type { Tensor } from "../../gpu/tensor.ts";
import type { ForwardContext } from "../../model/context.ts";
import type { Ops, Size } from "../../ops/ops.ts";
import { TUNABLE_OPS } from "../../ops/tunables.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import type { Family, ModelParts } from "../family.ts";
import type { Denoiser, Flow, ImageModel, ImageRequest, ReferenceImage } from "../image-model.ts";
import { type DecoderConfig, EMBEDDING, STACKS } from "../llama.ts";
import { PromptEncoder, type PromptSettings, TEXT_ENCODER } from "./prompt-encoder.ts";
import { type SchedulerConfig, sigmas, trainingSigma } from "./schedule.ts";
import { positions, type TransformerConfig, transformer, velocity } from "./transformer.ts";
import { autoencoder, type VaeConfig } from "./vae.ts";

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
    prompts: new PromptEncoder({ ...parts, config: config.text_encoder }),
    transformer: transformer(weights, config.transformer),
    vae: autoencoder(weights, config.vae),
    /** The pixels along a side of one token. */
    tokenSide: 2 ** config.vae.levels,
  };
}

/** diffusers draws it a channel at a time, and a row here is a token. */
function noise(ops: Ops, seed: number, tokens: number, channels: number): Tensor {
  const drawn = new TorchGenerator(seed).normal(channels * tokens);
  const transposed = drawn.map((_, i) => drawn[(i % channels) * tokens + Math.floor(i / channels)] as number);
  return ops.upload(transposed, tokens, channels);
}

type Networks = ReturnType<typeof networks>;

const gridOf = ({ tokenSide }: Networks, { width, height }: Size) => ({
  width: width / tokenSide,
  height: height / tokenSide,
});

const encodePicture = (context: ForwardContext, { vae }: Networks, { values, ...size }: ReferenceImage) =>
  context.ops.scopeAsync(() => vae.encode(context, context.ops.uploadFeatureMap(values, { ...size, channels: 3 })));

const flowOf = (model: Networks): Flow => ({
  component: "transformer",
  // The picture's attention, as in diffusers' DreamBooth script.
  usualTargets: ["to_q", "to_k", "to_v", "to_out.0", "to_qkv_mlp_proj", "attn.to_out"],
  encodePicture: (context, picture) => encodePicture(context, model, picture),
  encodePrompt: async (context, prompt) => (await model.prompts.encode(context, prompt, false))[0],
  noiseLevel: (draw) => trainingSigma(model.config.scheduler, draw),
  velocity(context, latents, { text, size, level }) {
    const { transformer, scheduler } = model.config;
    const angles = positions(context.ops, transformer, text.rows, [gridOf(model, size)]);
    const timestep = Math.fround(level * scheduler.timesteps);
    return velocity(context, model.transformer, latents, { text, references: [], timestep, angles });
  },
});

async function startDenoising(context: ForwardContext, model: Networks, request: ImageRequest): Promise<Denoiser> {
  const { ops } = context;
  const { config, vae } = model;
  const { guidance } = request;
  const inTokens = (size: Size) => gridOf(model, size);

  const [prompt, emptyPrompt] = await model.prompts.encode(context, request.prompt, guidance > 1 && !config.distilled);
  const references: Tensor[] = [];
  for (const picture of request.references) references.push(await encodePicture(context, model, picture));
  await context.trim();
  const grid = inTokens(request.size);
  const angles = positions(ops, config.transformer, prompt.rows, [grid, ...request.references.map(inTokens)]);
  const levels = sigmas(config.scheduler, grid.width * grid.height, request.steps);
  // They stay in one buffer, so that every step has the same bind groups.
  const latents = noise(ops, request.seed, grid.width * grid.height, config.transformer.channels);

  return {
    async step(context, index) {
      const { ops } = context;
      const [sigma = 0, next = 0] = levels.slice(index);
      const timestep = Math.fround(sigma * config.scheduler.timesteps);
      const towards = (text: Tensor) =>
        ops.scopeAsync(() => velocity(context, model.transformer, latents, { text, references, timestep, angles }));
      await ops.scopeAsync(async () => {
        let flow = await towards(prompt);
        if (emptyPrompt) flow = ops.blend([flow, guidance], [await towards(emptyPrompt), 1 - guidance]);
        ops.copy(ops.blend([latents, 1], [flow, next - sigma]), latents);
      });
      await context.endBlock("scheduler", latents);
    },
    decode: (context) => vae.decode(context, latents, grid),
  };
}

export const klein: Family<ImageModel, KleinConfig, PromptSettings> = {
  tunedOps: TUNABLE_OPS,
  // They are used once a prompt, once a picture and once a step.
  layout: () => ({
    components: [TEXT_ENCODER, "vae", "transformer"],
    embeddings: [EMBEDDING],
    tied: {},
    stacks: STACKS,
  }),
  build(parts) {
    const model = networks(parts);
    return {
      sideMultiple: model.tokenSide,
      promptOverflow: (prompt) => model.prompts.overflow(prompt),
      leastBytesPerPixel: model.vae.leastBytesPerPixel,
      startDenoising: (context, request) => startDenoising(context, model, request),
      flow: flowOf(model),
    };
  },
};
