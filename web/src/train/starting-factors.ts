import type { TrainOptions } from "../api.ts";
import type { Memory } from "../gpu/memory.ts";
import { ELEMENT_BYTES } from "../gpu/tensor.ts";
import type { Layers } from "../model/layers.ts";
import { ADAM_TENSORS } from "../ops/adamw/adamw.ts";
import { type Factors, initialFactors, type LayerFactors } from "./factors.ts";
import { chosenLayers, matching } from "./targets.ts";

export const DEFAULT_RANK = 8;

export interface Candidates {
  /** Those that can be trained. */
  readonly layers: Layers;
  readonly usual: readonly string[];
  readonly heads: readonly string[];
}

/** New factors, or an earlier adapter's once the options are known to agree with it. Both are in the model's order. */
export function startingFactors(
  { layers, usual, heads }: Candidates,
  options: TrainOptions,
  memory: Memory,
  earlier?: Factors,
): Factors {
  const chosen = options.targets === undefined ? undefined : chosenLayers(layers, options.targets, heads);
  if (!earlier) {
    const { rank = DEFAULT_RANK, alpha = rank, seed = 0 } = options;
    const trained = chosen ?? matching(layers, usual);
    // Factors that cannot fit are refused before they are drawn, which would take long.
    const count = [...trained.values()].reduce((sum, { rows, cols }) => sum + rank * (rows + cols), 0);
    memory.require(count * ADAM_TENSORS.length * ELEMENT_BYTES.f32);
    return initialFactors(trained, { rank, alpha, seed });
  }
  const refusal = (why: string) => new RangeError(`Training cannot go on from this adapter: ${why}.`);
  for (const [name, factors] of earlier) {
    if (!layers.has(name))
      throw refusal(`${name} is not a layer that can be trained. Train on top of the adapter instead`);
    for (const key of ["rank", "alpha"] as const) {
      const asked = options[key] ?? factors[key];
      if (Math.abs(asked / factors[key] - 1) > 1e-6) throw refusal(`its ${key} is ${factors[key]}, not ${asked}`);
    }
  }
  if (chosen && (chosen.size !== earlier.size || [...chosen.keys()].some((name) => !earlier.has(name)))) {
    throw refusal("its layers are not those that the targets name");
  }
  return new Map(
    [...layers.keys()].flatMap((name) => (earlier.has(name) ? [[name, earlier.get(name) as LayerFactors]] : [])),
  );
}
