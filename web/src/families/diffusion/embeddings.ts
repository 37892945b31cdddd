// What tells a diffusion transformer the time, and where each token is.

import type { Tensor } from "../../gpu/tensor.ts";
import type { Ops, Size } from "../../ops/ops.ts";

export interface RopeConfig {
  readonly head_dim: number;
  /** How many of a head's values turn with each axis. */
  readonly rope_axes: readonly number[];
  readonly rope_theta: number;
}

/** A token's coordinate on each axis. */
export type PositionIds = readonly number[];

/** The places of a picture's tokens, line by line: (time, row, column). */
export const gridPlaces = (time: number, { width, height }: Size): PositionIds[] =>
  Array.from({ length: width * height }, (_, cell) => [time, Math.floor(cell / width), cell % width]);

/** RoPE's angles, [places, headDim]. An axis that a place lacks is 0. `round` is upstream's rounding of an angle. */
export function anglesAt(
  ops: Ops,
  c: RopeConfig,
  places: readonly PositionIds[],
  round = (angle: number) => angle,
): Tensor {
  const pairs = c.rope_axes.flatMap((dim, axis) =>
    Array.from({ length: dim / 2 }, (_, i) => ({ axis, frequency: c.rope_theta ** ((-2 * i) / dim) })),
  );
  return ops.uploadAngles(places.length, c.head_dim, (token, pair) => {
    const { axis, frequency } = pairs[pair] as (typeof pairs)[number];
    return round((places[token]?.[axis] ?? 0) * frequency);
  });
}

/** Cosines, then sines: [1, channels]. The angles reach 1000, so each rounding is diffusers' own. */
export function sinusoid(ops: Ops, time: number, channels: number): Tensor {
  const f = Math.fround;
  const half = Math.floor(channels / 2);
  const values = new Float32Array(channels);
  for (let i = 0; i < half; i++) {
    const angle = f(f(time) * f(Math.exp(f(f(f(-Math.log(10000)) * i) / half))));
    values[i] = Math.cos(angle);
    values[half + i] = Math.sin(angle);
  }
  return ops.upload(values, 1, channels);
}
