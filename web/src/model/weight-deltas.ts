// What adapters add to a base's float tensors, such as the weights of its norms.
import type { Strength } from "../api.ts";
import type { Entry } from "../weights/manifest.ts";
import type { EntryReader } from "../weights/reader.ts";
import { firstBlock } from "./token-rows.ts";

/** By the tensor's name in the base's manifest. */
export type WeightDeltas = ReadonlyMap<string, Float32Array>;

export const DELTA_SUFFIX = ".diff";

export async function readDeltas(
  entries: EntryReader,
  floatEntries: (name: string) => Entry[],
  misfit: (why: string) => Error,
): Promise<WeightDeltas> {
  const deltas = new Map<string, Float32Array>();
  for (const { name, shape } of entries.folder.manifest.entries.filter(({ name }) => name.endsWith(DELTA_SUFFIX))) {
    const tensor = floatEntries(name.slice(0, -DELTA_SUFFIX.length)).find((entry) => `${entry.shape}` === `${shape}`);
    if (!tensor) throw misfit(`there is no [${shape}] tensor for ${name}`);
    deltas.set(tensor.name, await entries.floats(name));
  }
  return deltas;
}

export function sumOfDeltas(
  active: readonly { readonly deltas: WeightDeltas; readonly strength: Strength }[],
): WeightDeltas {
  const sums = new Map<string, Float32Array>();
  for (const { deltas, strength } of active) {
    const weight = firstBlock(strength);
    for (const [name, delta] of deltas)
      sums.set(
        name,
        withDelta(
          delta.map((value) => value * weight),
          sums.get(name),
        ),
      );
  }
  return sums;
}

export const withDelta = (values: Float32Array, delta: Float32Array | undefined): Float32Array =>
  delta ? values.map((value, i) => value + (delta[i] as number)) : values;
