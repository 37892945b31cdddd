import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import source from "./rope.wgsl";

const ROPE = reductionKernel("rope", source);

/** A row of (cos, sin) pairs for each token. They are made here because WGSL's `sin` may err by 5e-4. */
export function uploadAngles(
  gpu: Gpu,
  tokens: number,
  headDim: number,
  angle: (token: number, pair: number) => number,
): Tensor {
  const table = new Float32Array(tokens * headDim);
  for (let token = 0; token < tokens; token++) {
    for (let pair = 0; pair < headDim / 2; pair++) {
      const radians = angle(token, pair);
      table[token * headDim + 2 * pair] = Math.cos(radians);
      table[token * headDim + 2 * pair + 1] = Math.sin(radians);
    }
  }
  return gpu.upload(table, tokens, headDim);
}

export interface Rotation {
  /** [tokens, headDim], from `uploadAngles` */
  readonly angles: Tensor;
  /** Whether a pair is two neighbours, or the same place in the two halves of a head. */
  readonly pairs: "adjacent" | "halves";
  /** The weight of an RMS norm over each head, applied first. */
  readonly norm?: Tensor | undefined;
  readonly eps: number;
}

/** x: [tokens, heads * headDim] */
export function rope(gpu: Gpu, x: Tensor, rotation: Rotation, out: Tensor = gpu.empty(x.rows, x.cols)): Tensor {
  const { angles, norm, eps } = rotation;
  const headDim = angles.cols;
  const heads = x.cols / headDim;
  const pairing = rotation.pairs === "adjacent" ? { pairStep: 2, partner: 1 } : { pairStep: 1, partner: headDim / 2 };
  const weight = { weight: norm ?? null, hasWeight: norm !== undefined };
  const args = { rows: x.rows, heads, headDim, eps, ...pairing, ...weight, x, angles, out };
  runReduction(gpu, ROPE, { items: x.rows * heads, lanes: 16 }, args);
  return out;
}
