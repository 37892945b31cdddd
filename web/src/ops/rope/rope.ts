import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import { roundUp, type Tensor } from "../../gpu/tensor.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import stored from "../shared/stored.wgsl";
import source from "./rope.wgsl";

const ROPE = reductionKernel("rope", source, stored);

type Angle = (token: number, pair: number) => number;

/** Gives each row its token's (cos, sin) pairs. They are made here because WGSL's `sin` may err by 5e-4. */
export function writeAngles(gpu: Gpu, into: Tensor, angle: Angle): Tensor {
  const stride = roundUp(into.cols, 4);
  const table = new Float32Array(into.rows * stride);
  for (let token = 0; token < into.rows; token++) {
    for (let pair = 0; pair < into.cols / 2; pair++) {
      const radians = angle(token, pair);
      table[token * stride + 2 * pair] = Math.cos(radians);
      table[token * stride + 2 * pair + 1] = Math.sin(radians);
    }
  }
  gpu.write(into.buffer, into.offset * 4, table);
  return into;
}

export const uploadAngles = (gpu: Gpu, tokens: number, headDim: number, angle: Angle): Tensor =>
  writeAngles(gpu, gpu.empty(tokens, headDim), angle);

export interface Rotation {
  /** [tokens, headDim], from `uploadAngles` */
  readonly angles: Tensor;
  /** Whether a pair is two neighbours, or the same place in the two halves of a head. */
  readonly pairs: "adjacent" | "halves";
  /** The weight of an RMS norm over each head, applied first. */
  readonly norm?: Tensor | undefined;
  readonly eps: number;
}

/** [tokens, keyHeads * headDim] each. */
export interface KeysAndValues {
  readonly keys: Tensor;
  readonly values: Tensor;
}

export function argumentsFor(x: Tensor, { angles, pairs, norm, eps }: Rotation, out: Tensor): Arguments {
  const headDim = angles.cols;
  const [pairStep, partner] = pairs === "adjacent" ? [2, 1] : [1, headDim / 2];
  const [heads, weight] = [out.cols / headDim, norm ?? null];
  return {
    rows: x.rows,
    heads,
    headDim,
    eps,
    pairStep,
    partner,
    weight,
    hasWeight: norm !== undefined,
    x,
    angles,
    out,
  };
}

/** x: [tokens, heads * headDim] */
export function rope(gpu: Gpu, x: Tensor, rotation: Rotation, out: Tensor = gpu.empty(x.rows, x.cols)): Tensor {
  const reduction = { items: (x.rows * x.cols) / rotation.angles.cols, lanes: 16, defines: { outType: out.type } };
  runReduction(gpu, ROPE, reduction, argumentsFor(x, rotation, out));
  return out;
}

/** Rotates the queries and returns them, and puts the rotated keys and the values in the cache. x: [tokens, q + k + v] */
export function ropeIntoCache(
  gpu: Gpu,
  x: Tensor,
  rotation: Rotation & { readonly keyNorm?: Tensor | undefined },
  { keys, values }: KeysAndValues,
): Tensor {
  const headDim = rotation.angles.cols;
  const out = gpu.empty(x.rows, x.cols - 2 * keys.cols, { type: keys.type });
  const defines = { caching: true, outType: out.type, keysType: keys.type, valuesType: values.type };
  const cache = { keyHeads: keys.cols / headDim, keyWeight: rotation.keyNorm ?? null, keys, values };
  const reduction = { items: (x.rows * x.cols) / headDim, lanes: 16, defines };
  runReduction(gpu, ROPE, reduction, { ...argumentsFor(x, rotation, out), ...cache });
  return out;
}
