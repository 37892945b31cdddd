// The variants that were chosen for each device. Where there is no storage, they last as long as the program.
import { entries, get, set, setMany } from "idb-keyval";
import type { Tuning } from "../gpu/tuning.ts";
import { ifStorageWorks, storeIn } from "../support/database.ts";

export type Choice = Pick<Tuning, "variants" | "submissionWork">;

const store = storeIn("webpack-lora-kernels", "kernels");
const known = new Map<string, Choice>();

export const readChoice = async (key: string): Promise<Choice | undefined> =>
  known.get(key) ?? ifStorageWorks(() => get<Choice>(key, store));

export async function storeChoice(key: string, choice: Choice): Promise<void> {
  known.set(key, choice);
  await ifStorageWorks(() => set(key, choice, store));
}

/** For a browser whose profile is thrown away. */
export const exportChoices = async () => Object.fromEntries((await ifStorageWorks(() => entries(store))) ?? []);
export const importChoices = (all: Record<string, Choice>) => ifStorageWorks(() => setMany(Object.entries(all), store));
