// The decoder of FLUX.2's autoencoder.
import type { Gpu } from "../gpu/gpu.ts";
import { attention } from "../kernels/attention.ts";
import { conv, type Features } from "../kernels/conv.ts";
import { groupNorm } from "../kernels/group-norm.ts";
import { linear } from "../kernels/linear.ts";
import { unpatchify } from "../kernels/unpatchify.ts";
import type { Pass } from "./pass.ts";
import type { BlockReader, Weights, WeightsOf } from "./weights.ts";

export interface VaeConfig {
  /** Resolutions. Each but the last ends by doubling the picture. */
  readonly levels: number;
  readonly resnets: number;
  readonly groups: number;
  readonly attention: boolean;
  readonly batch_norm_eps: number;
}

/** diffusers fixes it, outside the config. */
const NORM_EPS = 1e-6;

const readNorm = async (w: BlockReader, { groups }: VaeConfig) => ({
  weight: await w.vector("weight"),
  bias: await w.vector("bias"),
  groups,
  eps: NORM_EPS,
});

const readInput = async (w: BlockReader, c: VaeConfig) => ({
  mean: await w.vector("bn.running_mean"),
  variance: await w.vector("bn.running_var"),
  eps: c.batch_norm_eps,
  mix: w.has("post_quant_conv.weight") ? { matrix: await w.matrix("post_quant_conv") } : undefined,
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

function resnet(gpu: Gpu, w: WeightsOf<typeof readResnet>, x: Features): Features {
  const h = gpu.scope(() => conv(gpu, groupNorm(gpu, x, w.norm1, { silu: true }), w.conv1));
  const normal = groupNorm(gpu, h, w.norm2, { silu: true });
  gpu.free(h);
  return conv(gpu, normal, w.conv2, { residual: w.shortcut ? linear(gpu, x, w.shortcut) : x });
}

/** One head, as wide as the features, over the whole picture. */
function selfAttention(gpu: Gpu, w: WeightsOf<typeof readAttention>, x: Features): Features {
  const h = groupNorm(gpu, x, w.norm);
  const attended = attention(gpu, linear(gpu, h, w.q), linear(gpu, h, w.k), linear(gpu, h, w.v), { headDim: x.cols });
  return { ...x, ...linear(gpu, attended, w.out, { residual: x }) };
}

/** Returns the function from latent tokens to the picture, [pixels, 3] in -1 to 1. */
export function vaeDecoder(weights: Weights, config: VaeConfig): (pass: Pass, tokens: Features) => Promise<Features> {
  const stages: ((pass: Pass, x: Features) => Promise<Features>)[] = [];
  function add<W>(
    path: string,
    read: (w: BlockReader, c: VaeConfig) => Promise<W>,
    forward: (gpu: Gpu, w: W, x: Features) => Features,
  ): void {
    const block = weights.block("vae", path, (w) => read(w, config));
    stages.push((pass, x) => pass.through(block, x, (w, x) => forward(pass.gpu, w, x)));
  }

  const input = weights.block("vae", "", (w) => readInput(w, config));
  add(
    "decoder.conv_in",
    (w) => w.conv(""),
    (gpu, w, x) => conv(gpu, x, w),
  );
  add("decoder.mid_block.resnets.0", readResnet, resnet);
  if (config.attention) add("decoder.mid_block.attentions.0", readAttention, selfAttention);
  add("decoder.mid_block.resnets.1", readResnet, resnet);
  for (let level = 0; level < config.levels; level++) {
    for (let i = 0; i < config.resnets; i++) add(`decoder.up_blocks.${level}.resnets.${i}`, readResnet, resnet);
    if (level === config.levels - 1) break;
    add(
      `decoder.up_blocks.${level}.upsamplers.0`,
      (w) => w.conv("conv"),
      (gpu, w, x) => conv(gpu, x, w, { upsample: true }),
    );
  }
  add("decoder", readOutput, (gpu, w, x) => conv(gpu, groupNorm(gpu, x, w.norm, { silu: true }), w.conv));

  return async (pass, tokens) => {
    const w = await input.weights();
    let x = unpatchify(pass.gpu, tokens, { mean: w.mean, variance: w.variance, eps: w.eps });
    if (w.mix) x = { ...x, ...linear(pass.gpu, x, w.mix) };
    for (const stage of stages) x = await stage(pass, x);
    return x;
  };
}
