import type { Linear } from "../ops/matmul/linear.ts";
import type { LoraBranch } from "../ops/shared/lora-branch.ts";
import type { Matrix } from "../schemes/matrix.ts";
import type { Manifest } from "../weights/manifest.ts";

/** A linear layer or an embedding. Its adapters stay on the GPU while its own weights come and go. */
export interface Layer {
  readonly component: string;
  readonly rows: number;
  readonly cols: number;
  readonly isEmbedding: boolean;
  lora: LoraBranch | undefined;
  /** Counts the changes to what its adapters do. */
  changes: number;
}

/** By the names that adapters use, which lack the component. */
export type Layers = ReadonlyMap<string, Layer>;

/** What a family says of its tensors, beyond their entries in the manifest. */
export interface Layout {
  /** The prefixes of its networks, or "" for a model of one. The least used comes first, and is evicted first. */
  readonly components: readonly string[];
  /** The layers whose rows are looked up. */
  readonly embeddings: readonly string[];
  /** Layers that have no entry, and the layer whose matrix each shares. They take adapters of their own. */
  readonly tied: Readonly<Record<string, string>>;
}

export const dotted = (...names: string[]): string => names.filter(Boolean).join(".");

const QUANTISED_WEIGHT = ".weight.q";

export function layersOf({ entries }: Manifest, { components, embeddings, tied }: Layout): Layers {
  const layers = new Map<string, Layer>();
  for (const { name, shape } of entries.filter(({ name }) => name.endsWith(QUANTISED_WEIGHT))) {
    const component = components.find((each) => each && name.startsWith(`${each}.`)) ?? "";
    const layer = name.slice(component ? component.length + 1 : 0, -QUANTISED_WEIGHT.length);
    const [rows = 0, cols = 0] = shape;
    layers.set(layer, { component, rows, cols, isEmbedding: embeddings.includes(layer), lora: undefined, changes: 0 });
  }
  for (const [name, original] of Object.entries(tied)) {
    const layer = layers.get(original);
    if (layer) layers.set(name, { ...layer, isEmbedding: embeddings.includes(name) });
  }
  return layers;
}

export const onLayer = (layers: Layers, name: string, matrix: Matrix): Linear => ({
  matrix,
  get lora() {
    return layers.get(name)?.lora;
  },
});
