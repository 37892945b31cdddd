// A short convolution along the tokens, in which each channel has its own taps and sees only the past.
import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import silu from "../shared/silu.wgsl";
import type { State } from "../shared/state.ts";
import source from "./causal-conv.wgsl";

const CAUSAL_CONV = { name: "causal-conv", source: source + silu };

export interface Filter {
  /** [1, channels * taps], with a channel's taps together and the oldest first. */
  readonly weight: Tensor;
  readonly bias?: Tensor | undefined;
}

export const filterArguments = (x: Tensor, channels: number, { weight, bias }: Filter): Arguments => ({
  rows: x.rows,
  channels,
  x,
  weight,
  bias: bias ?? null,
  hasBias: bias !== undefined,
});

function convolve(gpu: Gpu, x: Tensor, gated: boolean, filter: Filter, state: State): Tensor {
  const channels = gated ? x.cols / 3 : x.cols;
  const [taps, out] = [filter.weight.cols / channels, gpu.empty(x.rows, channels)];
  const past = { past: state.tensor(taps - 1, channels), continues: state.continues };
  gpu.run(
    CAUSAL_CONV,
    { taps, gated },
    { ...filterArguments(x, channels, filter), ...past, out },
    ceilDiv(channels, 64),
  );
  return out;
}

/** silu(conv(x)). x: [tokens, channels] */
export const causalConv = (gpu: Gpu, x: Tensor, filter: Filter, state: State): Tensor =>
  convolve(gpu, x, false, filter, state);

/** c * conv(b * u), where a row of x is b, c and u side by side. */
export const gatedConv = (gpu: Gpu, x: Tensor, filter: Filter, state: State): Tensor =>
  convolve(gpu, x, true, filter, state);
