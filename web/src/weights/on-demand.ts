// The parts of a base that lie in shards of their own, which are fetched only when they are needed.
import type { FileRecord, Manifest } from "./manifest.ts";

/** A text encoder's table, in small shards. A prompt fetches those that hold its tokens' rows. */
export const EMBEDDING = "embedding";
/** A VAE's, which only editing and training use. */
export const ENCODER = "encoder";

/** The part that a module or an entry belongs to, if any. */
export function partOf({ on_demand: parts = {} }: Manifest, name: string): string | undefined {
  return Object.keys(parts).find((part) => parts[part]?.some((module) => `${name}.`.startsWith(`${module}.`)));
}

/** For each shard, its part if it has one. A part's shards follow each other, and hold nothing else. */
export function partsOfShards(manifest: Manifest): (string | undefined)[] {
  const begun = new Map(manifest.entries.map(({ name, shard }) => [shard, partOf(manifest, name)]));
  let part: string | undefined;
  return manifest.files.map((_, shard) => {
    if (begun.has(shard)) part = begun.get(shard);
    return part;
  });
}

/** Those of a part, or with none, those that loading fetches. */
export function shardsOf(manifest: Manifest, part?: string): FileRecord[] {
  const parts = partsOfShards(manifest);
  return manifest.files.filter((_, shard) => parts[shard] === part);
}

export const bytesOf = (files: readonly FileRecord[]): number => files.reduce((sum, { bytes }) => sum + bytes, 0);

/** The same weights, all of which loading fetches. */
export function withNothingOnDemand(manifest: Manifest): Manifest {
  const absent = Object.entries(manifest.on_demand ?? {}).filter(([part]) => manifest.left_out?.includes(part));
  return { ...manifest, on_demand: Object.fromEntries(absent) };
}
