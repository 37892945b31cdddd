// Made-up operands for trials and benchmarks, and the arithmetic that checks a result on the host.

/** Values from -127 to 127 that do not repeat along any row or column. */
export function sampleInt8s(count: number, seed: number): Int8Array {
  const values = new Int8Array(count);
  for (let i = 0, state = seed; i < count; i++) {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    values[i] = Math.max(state >> 24, -127);
  }
  return values;
}

export const sampleFloats = (count: number, seed: number): Float32Array =>
  new Float32Array(sampleInt8s(count, seed)).map((value) => value / 127);

/** Of `a` and the stretch of `b` that begins at `from`. */
export function dot(a: ArrayLike<number>, b: ArrayLike<number>, from = 0): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] as number) * (b[from + i] as number);
  return sum;
}

/** At most `most` of the indices below `count`. */
export const evenlySpaced = (count: number, most: number): number[] =>
  Array.from({ length: Math.min(count, most) }, (_, i) => Math.floor(i * Math.max(1, count / most)));

/** The largest relative error among the stretches of `result` that the host has worked out. */
export function worstError(
  result: Float32Array,
  checked: readonly { start: number; expected: Float64Array }[],
): number {
  const errors = checked.map(({ start, expected }) => {
    const difference = expected.map((value, i) => value - (result[start + i] as number));
    return Math.sqrt(dot(difference, difference) / dot(expected, expected));
  });
  return Math.max(...errors);
}
