import type { GenerateOptions } from "../../api.ts";
import type { Denoiser, ImageModel, ImageRequest } from "../../families/image-model.ts";
import { IMAGE_MODELS } from "../../families/registry.ts";
import { Overflow } from "../../gpu/errors.ts";
import type { ForwardContext, JobOptions } from "../../model/context.ts";
import type { Size } from "../../ops/ops.ts";
import { finiteNumber, text, wholeNumber } from "../../support/arguments.ts";
import { usesFloat16 } from "../../tuning/precision.ts";
import type { Pipeline, Task } from "../task.ts";
import { LONGEST_SIDE, MAX_STEPS } from "./limits.ts";
import { measurePicture } from "./measure.ts";
import { readReference, toImageData } from "./pictures.ts";
import { Previewer } from "./previews.ts";

export interface ImageSettings {
  readonly steps: number;
  readonly width: number;
  readonly height: number;
  readonly guidance: number;
  /** The most reference images that one picture may have. */
  readonly references: number;
}

type ImagePipeline = Pipeline<ImageModel, ImageSettings> & { readonly previewer: Previewer };

export const textToImage: Task<ImageModel, ImageSettings> = {
  description: "This model paints pictures.",
  families: IMAGE_MODELS,
  measure: measurePicture,
  open(pipeline) {
    const previewer = new Previewer(pipeline.queue.gpu, pipeline.model);
    return { generate: (options) => generate({ ...pipeline, previewer }, options) };
  },
};

async function generate(pipeline: ImagePipeline, options: GenerateOptions & JobOptions): Promise<ImageData> {
  const { model, queue, settings, adapters } = pipeline;
  const prompt = text("prompt", options.prompt);
  const seed = wholeNumber("seed", options.seed ?? 0);
  const guidance = finiteNumber("guidance", options.guidance ?? settings.guidance);
  const { images = [] } = options;
  if (!Array.isArray(images)) throw new TypeError("images must be an array.");
  if (images.length && !model.edits) throw new RangeError(`${model.name} cannot edit pictures, so it takes no images.`);
  wholeNumber("The number of reference images", images.length, { most: settings.references });
  const negativePrompt = text("negativePrompt", options.negativePrompt ?? "");
  for (const warning of warningsFor(model, { prompt, negativePrompt, guidance })) options.onWarning?.(warning);

  try {
    return await queue.run(options, async (context) => {
      // The adapters' steps are read here, where any earlier call to setAdapters has taken effect.
      const defaultSteps = adapters.steps ?? settings.steps;
      const steps = wholeNumber("steps", options.steps ?? defaultSteps, { least: 1, most: MAX_STEPS });
      const references = await Promise.all(images.map((image, i) => readReference(image, i, model.sideMultiple)));
      const usual = references[0] ?? settings;
      const size = { width: options.width ?? usual.width, height: options.height ?? usual.height };
      checkSize(size, model.sideMultiple);
      // A picture that cannot be decoded is refused now, and not after all its steps.
      queue.gpu.memory.require(size.width * size.height * model.minBytesPerPixel);
      return paint(pipeline, context, { prompt, negativePrompt, seed, steps, guidance, size, references }, options);
    });
  } catch (error) {
    queue.gpu.keptFor = undefined;
    throw error;
  } finally {
    if (!queue.gpu.keptFor) queue.gpu.releaseIdle();
  }
}

function warningsFor(model: ImageModel, request: Pick<ImageRequest, "prompt" | "negativePrompt" | "guidance">) {
  const cut = (name: string, text: string) => {
    const { overflow } = model.measurePrompt(text);
    const tokens = `${overflow} ${overflow === 1 ? "token" : "tokens"}`;
    return overflow ? [`The ${name} is too long by ${tokens}, so its end is left out.`] : [];
  };
  const { prompt, negativePrompt, guidance } = request;
  if (!negativePrompt) return cut("prompt", prompt);
  const unguided = ["The negative prompt has no effect, because guidance is off."];
  return [...cut("prompt", prompt), ...(model.isGuided(guidance) ? cut("negative prompt", negativePrompt) : unguided)];
}

function checkSize(size: Size, multiple: number): void {
  for (const side of ["width", "height"] as const) {
    if (wholeNumber(side, size[side], { least: multiple, most: LONGEST_SIDE }) % multiple !== 0) {
      throw new RangeError(`${side} must be a multiple of ${multiple}, not ${size[side]}.`);
    }
  }
}

const decodePixels = async (context: ForwardContext, denoiser: Denoiser) =>
  context.ops.toPixels(await denoiser.decode(context));

async function paint(
  { model, queue: { gpu }, weights, previewer }: ImagePipeline,
  context: ForwardContext,
  request: ImageRequest,
  { onStep, onPreview }: GenerateOptions,
): Promise<ImageData> {
  const pictures = [request.size, ...request.references].map(({ width, height }) => `${width}x${height}`);
  // Buffers serve only their own size, so those of prompts of many lengths would pile up.
  const lengths = [request.prompt, request.negativePrompt].map((each) => model.measurePrompt(each).encoded);
  const sizes = [...lengths, ...pictures].join();
  if (gpu.keptFor !== sizes) gpu.releaseKept();
  const denoiser = await model.startDenoising(
    gpu.keptFor ? context.keepingBuffers({ probed: true }) : context,
    request,
  );
  const tokens = (request.size.width * request.size.height) / model.sideMultiple ** 2;
  const estimate = onPreview && context.ops.empty(tokens, 4 * model.latents.channels);
  let preallocated = false;
  for (let step = 0; step < request.steps; step++) {
    await denoiser.step(context, step, estimate);
    // The decoder's buffers and pipelines are made while the GPU is busy with the first step.
    if (step === 0 && weights.allResident) {
      preallocated = await gpu.preallocate(() => decodePixels(context.keepingBuffers({ probed: false }), denoiser));
      if (!preallocated) gpu.releaseIdle();
    }
    if (estimate) {
      const decoding = preallocated ? context.keepingBuffers({ probed: false }) : context;
      onPreview(await previewer.preview(decoding, await gpu.read(estimate), request.size), step + 1);
    } else await gpu.finish();
    onStep?.(step + 1, request.steps);
  }

  // The decoder's activations have other sizes, and are the largest of all.
  if (!preallocated) gpu.releaseIdle();
  const pixels = await decodePixels(preallocated ? context.keepingBuffers({ probed: true }) : context, denoiser);
  const rgba = await gpu.readBytes(pixels);
  if (new Uint32Array(rgba).includes(0)) {
    const suspects = model.isGuided(request.guidance) ? "the guidance or the adapter's strength" : undefined;
    throw new Overflow("picture", !context.probe && usesFloat16(gpu.tuning), suspects);
  }
  // All of them have been seen to fit in the budget beside the whole model.
  gpu.keptFor = preallocated ? sizes : undefined;
  return toImageData(rgba, request.size);
}
