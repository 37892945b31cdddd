import type { TokenLayer, TokenRows } from "../ops/embed/token-rows.ts";
import type { LoraBranch } from "../ops/shared/lora-branch.ts";
import type { Matrix } from "../schemes/matrix.ts";
import type { Manifest } from "../weights/manifest.ts";

/** A linear layer or an embedding. Its adapters stay on the GPU while its own weights come and go. */
export interface Layer {
  readonly component: string;
  readonly rows: number;
  readonly cols: number;
  readonly isEmbedding: boolean;
  /** The layers that are multiplied as one, this among them. They share one branch. */
  readonly stack: readonly string[];
  lora: LoraBranch | undefined;
  tokenRows?: TokenRows | undefined;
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
  /** Layers with one input that are read as one matrix, by the ends of their names. */
  readonly stacks: readonly (readonly string[])[];
}

export const dotted = (...names: string[]): string => names.filter(Boolean).join(".");

const QUANTISED_WEIGHT = ".weight.q";

function stackOf(layer: string, stacks: Layout["stacks"]): string[] {
  for (const ends of stacks) {
    const own = ends.find((end) => layer.endsWith(`.${end}`));
    if (own) return ends.map((end) => layer.slice(0, -own.length) + end);
  }
  return [layer];
}

export function layersOf({ entries }: Manifest, { components, embeddings, tied, stacks }: Layout): Layers {
  const layers = new Map<string, Layer>();
  for (const { name, shape } of entries.filter(({ name }) => name.endsWith(QUANTISED_WEIGHT))) {
    const component = components.find((each) => each && name.startsWith(`${each}.`)) ?? "";
    const layer = name.slice(component ? component.length + 1 : 0, -QUANTISED_WEIGHT.length);
    const [rows = 0, cols = 0] = shape;
    const [isEmbedding, stack] = [embeddings.includes(layer), stackOf(layer, stacks)];
    layers.set(layer, { component, rows, cols, isEmbedding, stack, lora: undefined, changes: 0 });
  }
  for (const [name, original] of Object.entries(tied)) {
    const layer = layers.get(original);
    if (layer) layers.set(name, { ...layer, isEmbedding: embeddings.includes(name), stack: [name] });
  }
  return layers;
}

export const onLayer = (layers: Layers, name: string, matrix: Matrix): TokenLayer => ({
  name,
  matrix,
  get lora() {
    return layers.get(name)?.lora;
  },
  get tokenRows() {
    return layers.get(name)?.tokenRows;
  },
});
