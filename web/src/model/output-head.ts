import type { Linear } from "../ops/matmul/linear.ts";
import { onLayer } from "./layers.ts";
import type { Block, Weights } from "./weights.ts";

/** The layer that gives the logits. One that is tied shares the embedding's matrix, and takes adapters of its own. */
export function outputHead(weights: Weights, name: string, tiedTo: Block<Linear> | undefined): Block<Linear> {
  if (!tiedTo) return weights.block("", name, (w) => w.linear(""));
  return { name, weights: async (...asked) => onLayer(weights.layers, name, (await tiedTo.weights(...asked)).matrix) };
}
