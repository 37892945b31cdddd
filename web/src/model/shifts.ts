// What adapters add to a base's float tensors, such as the weights of its norms.
import type { Strength } from "../api.ts";
import type { Entry } from "../weights/manifest.ts";
import type { EntryReader } from "../weights/reader.ts";
import { firstBlock } from "./token-rows.ts";

/** By the tensor's name in the base's manifest. */
export type Shifts = ReadonlyMap<string, Float32Array>;

export const SHIFT_SUFFIX = ".diff";

export async function readShifts(
  entries: EntryReader,
  floatEntries: (name: string) => Entry[],
  misfit: (why: string) => Error,
): Promise<Shifts> {
  const shifts = new Map<string, Float32Array>();
  for (const { name, shape } of entries.folder.manifest.entries.filter(({ name }) => name.endsWith(SHIFT_SUFFIX))) {
    const tensor = floatEntries(name.slice(0, -SHIFT_SUFFIX.length)).find((entry) => `${entry.shape}` === `${shape}`);
    if (!tensor) throw misfit(`there is no [${shape}] tensor for ${name}`);
    shifts.set(tensor.name, await entries.floats(name));
  }
  return shifts;
}

export function sumOfShifts(active: readonly { readonly shifts: Shifts; readonly strength: Strength }[]): Shifts {
  const sums = new Map<string, Float32Array>();
  for (const { shifts, strength } of active) {
    const weight = firstBlock(strength);
    for (const [name, shift] of shifts)
      sums.set(
        name,
        shifted(
          shift.map((value) => value * weight),
          sums.get(name),
        ),
      );
  }
  return sums;
}

export const shifted = (values: Float32Array, shift: Float32Array | undefined): Float32Array =>
  shift ? values.map((value, i) => value + (shift[i] as number)) : values;
