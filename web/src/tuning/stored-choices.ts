// The variants that were chosen for each device. Where there is no storage, they last as long as the program.
import { createStore, entries, get, set, setMany } from "idb-keyval";
import type { Variants } from "../gpu/tuning.ts";

const store = () => createStore("webpack-lora-kernels", "kernels");
const known = new Map<string, Variants>();

async function ifStorageWorks<T>(use: () => Promise<T>): Promise<T | undefined> {
  try {
    return await use();
  } catch {
    return undefined;
  }
}

export const readChoice = async (key: string): Promise<Variants | undefined> =>
  known.get(key) ?? ifStorageWorks(() => get<Variants>(key, store()));

export async function storeChoice(key: string, variants: Variants): Promise<void> {
  known.set(key, variants);
  await ifStorageWorks(() => set(key, variants, store()));
}

/** For a browser whose profile is thrown away. */
export const exportChoices = async () => Object.fromEntries((await ifStorageWorks(() => entries(store()))) ?? []);
export const importChoices = (all: Record<string, Variants>) =>
  ifStorageWorks(() => setMany(Object.entries(all), store()));
