// Times several sides in turns, so that all of them meet any noise.

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Gives each side's results. Every other round goes in the opposite order. */
export async function inTurns(sides, rounds, measure) {
  const results = new Map(sides.map((side) => [side, []]));
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 ? sides.toReversed() : sides) results.get(side).push(await measure(side));
  }
  return [...results.values()];
}

/** The ratio of the medians, and the least and most in a round. */
export function describeRatio(numerators, denominators) {
  const ratios = numerators.map((value, i) => value / denominators[i]);
  const spread = `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`;
  return `${(median(numerators) / median(denominators)).toFixed(2)} times as fast (${spread})`;
}
