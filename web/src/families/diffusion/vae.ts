// diffusers' AutoencoderKL, and FLUX.2's, which differs in how its latents are normalised.

import { rowBytes, sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../../model/block-reader.ts";
import type { ForwardContext } from "../../model/context.ts";
import { dotted } from "../../model/layers.ts";
import type { Weights } from "../../model/weights.ts";
import {
  asFeatureMap,
  type Convolution,
  type FeatureMap,
  type LatentNorm,
  type Ops,
  type Size,
} from "../../ops/ops.ts";
import { ENCODER } from "../../weights/on-demand.ts";
import type { LatentSpace, ReferenceImage } from "../image-model.ts";

interface Layers {
  /** Resolutions. Each but the last ends by doubling the picture. */
  readonly levels: number;
  /** In each level of the decoder. The encoder has one fewer. */
  readonly resnets: number;
  readonly groups: number;
  readonly attention: boolean;
}

/** Its latents have a batch norm, or else one shift and scale. */
export type VaeConfig = Layers &
  ({ readonly batch_norm_eps: number } | { readonly shift: number; readonly scale: number });

/** diffusers fixes it, outside the config. */
const NORM_EPS = 1e-6;

const readNorm = async (w: BlockReader, { groups }: VaeConfig) => ({
  weight: await w.vector("weight"),
  bias: await w.vector("bias"),
  groups,
  eps: NORM_EPS,
});

const readBatchNorm = async (w: BlockReader, eps: number) => ({
  mean: await w.vector("running_mean"),
  variance: await w.vector("running_var"),
  eps,
});

const readResnet = async (w: BlockReader, c: VaeConfig) => ({
  norm1: await readNorm(w.under("norm1"), c),
  conv1: await w.conv("conv1"),
  norm2: await readNorm(w.under("norm2"), c),
  conv2: await w.conv("conv2"),
  shortcut: w.has("conv_shortcut.weight") ? { matrix: await w.matrix("conv_shortcut") } : undefined,
});

const readAttention = async (w: BlockReader, c: VaeConfig) => ({
  norm: await readNorm(w.under("group_norm"), c),
  q: { matrix: await w.matrix("to_q") },
  k: { matrix: await w.matrix("to_k") },
  v: { matrix: await w.matrix("to_v") },
  out: { matrix: await w.matrix("to_out.0") },
});

const readOutput = async (w: BlockReader, c: VaeConfig) => ({
  norm: await readNorm(w.under("conv_norm_out"), c),
  conv: await w.conv("conv_out"),
});

function resnet(ops: Ops, w: WeightsOf<typeof readResnet>, x: FeatureMap): FeatureMap {
  const h = ops.conv(x, w.conv1, { norm: ops.groupNorm(x, w.norm1, { silu: true }) });
  const norm = ops.groupNorm(h, w.norm2, { silu: true });
  return ops.conv(h, w.conv2, { norm, consume: true, residual: x, shortcut: w.shortcut });
}

/** One head, as wide as the features, over the whole picture. */
function selfAttention(ops: Ops, w: WeightsOf<typeof readAttention>, x: FeatureMap): FeatureMap {
  const h = ops.allLines(x, ops.groupNorm(x, w.norm));
  const attended = ops.attention(ops.linear(h, w.q), ops.linear(h, w.k), ops.linear(h, w.v), { headDim: h.cols });
  return asFeatureMap(ops.linear(attended, w.out, { residual: ops.allLines(x) }), x);
}

type Stage = (context: ForwardContext, x: FeatureMap) => Promise<FeatureMap>;

/** The kinds of stage, for the encoder or the decoder. */
function stagesOf(weights: Weights, config: VaeConfig, half: string) {
  function stage<W>(
    path: string,
    read: (w: BlockReader, c: VaeConfig) => Promise<W>,
    forward: (ops: Ops, w: W, x: FeatureMap) => FeatureMap,
  ): Stage {
    const block = weights.block("vae", dotted(half, path), (w) => read(w, config));
    return (context, x) => context.runBlock(block, x, (w, x) => forward(context.ops, w, x));
  }
  return {
    conv: (path: string, name: string, options?: Convolution) =>
      stage(
        path,
        (w) => w.conv(name),
        (ops, w, x) => ops.conv(x, w, options),
      ),
    resnets: (path: string, count: number) =>
      Array.from({ length: count }, (_, i) => stage(`${path}.resnets.${i}`, readResnet, resnet)),
    middle: () => [
      stage("mid_block.resnets.0", readResnet, resnet),
      ...(config.attention ? [stage("mid_block.attentions.0", readAttention, selfAttention)] : []),
      stage("mid_block.resnets.1", readResnet, resnet),
    ],
    output: () =>
      stage("", readOutput, (ops, w, x) => ops.conv(x, w.conv, { norm: ops.groupNorm(x, w.norm, { silu: true }) })),
  };
}

async function runStages(context: ForwardContext, stages: readonly Stage[], input: FeatureMap): Promise<FeatureMap> {
  let x = input;
  for (const stage of stages) {
    await context.trim();
    x = await stage(context, x);
  }
  return x;
}

/** The 1 x 1 convolution on either side of the latents, where there is one. */
function pointwiseConv(weights: Weights, path: string): (context: ForwardContext, x: Tensor) => Promise<Tensor> {
  const block = weights.block("vae", path, async (w) => (w.has("weight") ? w.matrix("") : undefined));
  return async (context, x) => {
    const matrix = await context.weights(block);
    return matrix ? context.ops.linear(x, { matrix }) : x;
  };
}

type Norm = (context: ForwardContext) => Promise<LatentNorm>;

function latentNorm(weights: Weights, config: VaeConfig): Norm {
  if ("scale" in config) return async () => config;
  const block = weights.block("vae", "bn", (w) => readBatchNorm(w, config.batch_norm_eps));
  return (context) => context.weights(block);
}

export function autoencoder(weights: Weights, config: VaeConfig) {
  const norm = latentNorm(weights, config);
  const [decoding, encode] = [decoder(weights, config, norm), encoder(weights, config, norm)];
  const tokenSide = 2 ** config.levels;
  return {
    ...decoding,
    /** The pixels along a side of one token. */
    tokenSide,
    /** A picture's size in tokens. */
    gridOf: ({ width, height }: Size): Size => ({ width: width / tokenSide, height: height / tokenSide }),
    latentSpace: (tokenWidth: number): LatentSpace => ({
      channels: tokenWidth / 4,
      columnOf: (pixel, channel) => ("scale" in config ? (pixel * tokenWidth) / 4 + channel : 4 * channel + pixel),
      decode: decoding.decode,
    }),
    async encode(context: ForwardContext, { values, ...size }: ReferenceImage): Promise<Tensor> {
      const { ops } = context;
      await weights.fetchPart(ENCODER, context.downloading);
      return ops.scopeAsync(() => encode(context, ops.uploadFeatureMap(values, { ...size, channels: 3 })));
    },
  };
}

function decoder(weights: Weights, config: VaeConfig, norm: Norm) {
  const make = stagesOf(weights, config, "decoder");
  const mix = pointwiseConv(weights, "post_quant_conv");
  const stages = [make.conv("conv_in", ""), ...make.middle()];
  for (let level = 0; level < config.levels; level++) {
    stages.push(...make.resnets(`up_blocks.${level}`, config.resnets));
    if (level < config.levels - 1)
      stages.push(make.conv(`up_blocks.${level}.upsamplers.0`, "conv", { upsample: true }));
  }
  stages.push(make.output());
  const [outputs = 0, inputs = 0] = weights.shape(`vae.decoder.up_blocks.${config.levels - 1}.resnets.0.conv1.weight`);

  return {
    /** The first resnet at full size holds this much, whatever else it needs. */
    minBytesPerPixel: rowBytes(inputs) + rowBytes(outputs),
    /** Tokens to the picture, in -1 to 1. */
    async decode(context: ForwardContext, tokens: Tensor, grid: Size): Promise<FeatureMap> {
      const size = { width: 2 * grid.width, height: 2 * grid.height };
      const x = context.ops.unpatchify(tokens, size, await norm(context));
      return runStages(context, stages, asFeatureMap(await mix(context, x), size));
    },
  };
}

/** Returns the function from a picture in -1 to 1 to its tokens. */
function encoder(weights: Weights, config: VaeConfig, norm: Norm) {
  const make = stagesOf(weights, config, "encoder");
  const stages = [make.conv("conv_in", "")];
  for (let level = 0; level < config.levels; level++) {
    stages.push(...make.resnets(`down_blocks.${level}`, config.resnets - 1));
    if (level < config.levels - 1)
      stages.push(make.conv(`down_blocks.${level}.downsamplers.0`, "conv", { downsample: true }));
  }
  stages.push(...make.middle(), make.output());
  const mix = pointwiseConv(weights, "quant_conv");

  return async (context: ForwardContext, picture: FeatureMap): Promise<Tensor> => {
    const { ops } = context;
    const features = await runStages(context, stages, picture);
    const x = await mix(context, ops.allLines(features));
    // The other half is the variance, which nothing here uses.
    return ops.patchify(sliceCols(x, 0, x.cols / 2), features, await norm(context));
  };
}
