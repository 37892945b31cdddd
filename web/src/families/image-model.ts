// What the text-to-image task asks of a family.
import type { Tensor } from "../gpu/tensor.ts";
import type { ForwardContext } from "../model/context.ts";
import type { FeatureMap, Size } from "../ops/ops.ts";

/** [height, width, 3], in -1 to 1. */
export interface ReferenceImage extends Size {
  readonly values: Float32Array;
}

export interface ImageRequest {
  readonly prompt: string;
  readonly negativePrompt: string;
  readonly seed: number;
  readonly steps: number;
  readonly guidance: number;
  readonly size: Size;
  readonly references: readonly ReferenceImage[];
}

/** In tokens. */
export interface PromptSize {
  /** What the text encoder is given, with any pads. */
  readonly encoded: number;
  /** The prompt's end, which the model has no room for. */
  readonly overflow: number;
}

export interface ImageModel {
  /** As people call it. */
  readonly name: string;
  /** Whether it takes reference images. */
  readonly edits: boolean;
  /** Each side of a picture is a multiple of this many pixels. */
  readonly sideMultiple: number;
  /** Decoding takes at least this much GPU memory. */
  readonly minBytesPerPixel: number;
  /** Whether this much guidance has any effect. */
  isGuided(guidance: number): boolean;
  readonly latents: LatentSpace;
  measurePrompt(prompt: string): PromptSize;
  /** Encodes the prompt and the references, and draws the noise. */
  startDenoising(context: ForwardContext, request: ImageRequest): Promise<Denoiser>;
  readonly flow: FlowMatchingModel;
}

/** Latents are [tokens, 4 * channels], since a token holds 2 x 2 pixels of a latent picture. */
export interface LatentSpace {
  readonly channels: number;
  /** Where a token holds one channel of one of its pixels, which count from the top left. */
  columnOf(pixel: number, channel: number): number;
  /** `grid` is in tokens. Returns the picture, in -1 to 1. */
  decode(context: ForwardContext, latents: Tensor, grid: Size): Promise<FeatureMap>;
}

/** What training asks of a model that predicts the way from a picture to noise. Latents are [tokens, channels]. */
export interface FlowMatchingModel {
  /** The network that is trained, and the ends of the names of the layers that usually are. */
  readonly component: string;
  readonly defaultTargets: readonly string[];
  encodePicture(context: ForwardContext, picture: ReferenceImage): Promise<Tensor>;
  encodePrompt(context: ForwardContext, prompt: string): Promise<Tensor>;
  /** The share of noise that a uniform draw from 0 to 1 stands for. */
  noiseLevel(draw: number): number;
  velocity(
    context: ForwardContext,
    latents: Tensor,
    given: { text: Tensor; size: Size; level: number },
  ): Promise<Tensor>;
}

/** One picture's latents, on their way from noise. */
export interface Denoiser {
  /** `index` counts from 0. `estimate` is given the latents at which this step's velocity points. */
  step(context: ForwardContext, index: number, estimate?: Tensor): Promise<void>;
  /** Returns the picture, in -1 to 1. */
  decode(context: ForwardContext): Promise<FeatureMap>;
}
