import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import { roundUp, type Tensor } from "../../gpu/tensor.ts";
import { CAST_OUTPUT } from "../shared/cast-output.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import pairsSource from "./pairs.wgsl";
import source from "./rope.wgsl";

const ROPE = reductionKernel("rope", source, pairsSource, CAST_OUTPUT);

type Angle = (token: number, pair: number) => number;

/** Gives each row its token's (cos, sin) pairs, times `size`. They are made here because WGSL's `sin` may err by 5e-4. */
export function writeAngles(gpu: Gpu, into: Tensor, angle: Angle, size = 1): Tensor {
  const stride = roundUp(into.cols, 4);
  const table = new Float32Array(into.rows * stride);
  for (let token = 0; token < into.rows; token++) {
    for (let pair = 0; pair < into.cols / 2; pair++) {
      const radians = angle(token, pair);
      table[token * stride + 2 * pair] = size * Math.cos(radians);
      table[token * stride + 2 * pair + 1] = size * Math.sin(radians);
    }
  }
  gpu.write(into.buffer, into.offset * 4, table);
  return into;
}

export const uploadAngles = (gpu: Gpu, tokens: number, headDim: number, angle: Angle): Tensor =>
  writeAngles(gpu, gpu.empty(tokens, headDim), angle);

export interface Rotation {
  /** [tokens, rotated], from `uploadAngles`. Only that many of a head's first elements turn, and with none, nothing does. */
  readonly angles: Tensor | undefined;
  /** By default, all of a head turns. */
  readonly headDim?: number;
  /** Whether a pair is two neighbours, or the same place in the two halves of what turns. */
  readonly pairs: "adjacent" | "halves";
  /** The weight of an RMS norm over each head, applied first. */
  readonly norm?: Tensor | undefined;
  /** Whether the norms multiply by 1 + weight. */
  readonly plusOne?: boolean | undefined;
  readonly eps: number;
}

export interface CachedRotation extends Rotation {
  readonly keyNorm?: Tensor | undefined;
  /** Whether each head of the values goes through an RMS norm too, which has no weight. */
  readonly normsValues?: boolean;
  /** Whether each head of `q` is followed by as many other values, which are passed over. */
  readonly gatedQueries?: boolean;
}

/** Windows on the same rows of one tensor. */
export type Projected = Readonly<Record<"q" | "k" | "v", Tensor>>;

/** [tokens, keyHeads * headDim] each. */
export interface KeysAndValues {
  readonly keys: Tensor;
  readonly values: Tensor;
}

export const headDimOf = ({ headDim, angles }: Rotation): number => headDim ?? angles?.cols ?? 0;

export function argumentsFor(x: Tensor, rotation: Rotation, out: Tensor): Arguments {
  const { angles = null, pairs, norm = null, plusOne = false, eps } = rotation;
  const [headDim, turned] = [headDimOf(rotation), (angles?.cols ?? 0) / 2];
  const weights = { weight: norm, hasWeight: norm !== null, weightBase: plusOne, eps };
  const pairing = { turned, halved: pairs === "halves" ? turned : 0 };
  return { rows: x.rows, heads: out.cols / headDim, headDim, ...weights, ...pairing, x, angles, out };
}

/** x: [tokens, heads * headDim] */
export function rope(gpu: Gpu, x: Tensor, rotation: Rotation, out: Tensor = gpu.empty(x.rows, x.cols)): Tensor {
  const reduction = { items: (x.rows * x.cols) / headDimOf(rotation), lanes: 16, defines: { outType: out.type } };
  runReduction(gpu, ROPE, reduction, argumentsFor(x, rotation, out));
  return out;
}

/**
 * Rotates the queries and returns them. The rotated keys and the values go into the cache from row `firstRow` on, and
 * after its last row come round to its first.
 */
export function ropeIntoCache(
  gpu: Gpu,
  { q, k, v }: Projected,
  rotation: CachedRotation,
  { keys, values }: KeysAndValues,
  firstRow = 0,
): Tensor {
  const { keyNorm = null, normsValues = false, gatedQueries } = rotation;
  const [headDim, spacing] = [headDimOf(rotation), gatedQueries ? 2 : 1];
  const out = gpu.empty(q.rows, q.cols / spacing, { type: keys.type });
  const defines = { caching: true, outType: out.type, keysType: keys.type, valuesType: values.type };
  const sources = { queryStep: spacing * headDim, keyHeads: k.cols / headDim, k, v };
  const cache = { keyWeight: keyNorm, normsValues, keys, values, firstRow, cacheRows: keys.rows };
  const reduction = { items: (q.rows * (out.cols + 2 * k.cols)) / headDim, lanes: 16, defines };
  runReduction(gpu, ROPE, reduction, Object.assign(argumentsFor(q, rotation, out), sources, cache));
  return out;
}
