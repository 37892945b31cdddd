// The kernels that were chosen for each device. Where there is no storage, they last as long as the program.
import { createStore, entries, get, set, setMany } from "idb-keyval";
import type { Kernels } from "../gpu/tuning.ts";

const store = () => createStore("webpack-lora-kernels", "kernels");
const known = new Map<string, Kernels>();

async function stored<T>(use: () => Promise<T>): Promise<T | undefined> {
  try {
    return await use();
  } catch {
    return undefined;
  }
}

export const recall = async (key: string): Promise<Kernels | undefined> =>
  known.get(key) ?? stored(() => get<Kernels>(key, store()));

export async function remember(key: string, kernels: Kernels): Promise<void> {
  known.set(key, kernels);
  await stored(() => set(key, kernels, store()));
}

/** For a browser whose profile is thrown away. */
export const exportKernels = async () => Object.fromEntries((await stored(() => entries(store()))) ?? []);
export const importKernels = (all: Record<string, Kernels>) => stored(() => setMany(Object.entries(all), store()));
