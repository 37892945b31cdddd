import type { Linear } from "../ops/matmul/linear.ts";
import type { LoraBranch } from "../ops/shared/lora-branch.ts";
import type { Matrix } from "../schemes/matrix.ts";
import type { Manifest } from "../weights/manifest.ts";

/** A linear layer or an embedding. Its adapters stay on the GPU while its own weights come and go. */
export interface Layer {
  readonly rows: number;
  readonly cols: number;
  readonly lookedUp: boolean;
  lora: LoraBranch | undefined;
  /** Counts the changes to what its adapters do. */
  changes: number;
}

/** By the names that adapters use, which lack the component. */
export type Layers = ReadonlyMap<string, Layer>;

export const TABLE = "model.embed_tokens";
export const HEAD = "lm_head";

export const dotted = (...names: string[]): string => names.filter(Boolean).join(".");

export function layersOf({ entries }: Manifest): Layers {
  const layers = new Map<string, Layer>();
  for (const { name, shape } of entries) {
    const [, component, layer] = /^(transformer\.|text_encoder\.)?(.+)\.weight\.q$/.exec(name) ?? [];
    if (!layer) continue;
    const [rows = 0, cols = 0] = shape;
    const blank = { rows, cols, lora: undefined, changes: 0 };
    layers.set(layer, { ...blank, lookedUp: layer === TABLE });
    // A tied head has no entry, and takes adapters of its own.
    if (layer === TABLE && !component && !layers.has(HEAD)) layers.set(HEAD, { ...blank, lookedUp: false });
  }
  return layers;
}

export const onLayer = (layers: Layers, name: string, matrix: Matrix): Linear => ({
  matrix,
  get lora() {
    return layers.get(name)?.lora;
  },
});
