// Keeps the latest checkpoint of a site's training, in memory and in the browser's storage.
import { del, get, set } from "idb-keyval";
import type { StepReport } from "../api.ts";
import { trainingKey, trainingStore } from "../own/training-store.ts";
import { ifStorageWorks } from "../support/database.ts";
import type { ParameterSlot } from "./layout.ts";
import type { OptimiserState } from "./parameters.ts";

/** What decides a run's course. Older checkpoints have only the first. */
export interface RunIdentity {
  /** A hash of all but what follows. */
  readonly run: string;
  /** Those of the site's settings that the adapter will record. */
  readonly settings?: Readonly<Record<string, unknown>> | undefined;
  /** Of the visitor's own adapters that it is trained on top of. */
  readonly fingerprints?: readonly string[] | undefined;
  /** The same for the site's adapters, whose names a redeploy can give to other weights. */
  readonly manifests?: readonly string[] | undefined;
  /** `run` covers it too. This tells whose adapter the result is, once the site has another base. */
  readonly base?: { readonly sha256: string; readonly repo: string | null } | undefined;
}

export const isOfRun = (checkpoint: RunIdentity, identity: RunIdentity): boolean =>
  (["run", "settings", "fingerprints", "manifests"] as const).every(
    (key) => !checkpoint[key] || JSON.stringify(checkpoint[key]) === JSON.stringify(identity[key]),
  );

/** It is stored as it is, so its fields may only grow. */
export interface Checkpoint extends RunIdentity {
  /** One for each step that was taken. */
  readonly reports: readonly StepReport[];
  readonly places: readonly ParameterSlot[];
  readonly state: OptimiserState;
}

const UNKEPT = "The browser's storage is full or turned off, so this training would be lost on a reload.";

/** It serves a run that was paused or put on the GPU again, where there is no storage. */
let latest: (Checkpoint & { readonly site: string }) | undefined;

export interface Keeping {
  /** Whether the browser's storage is used. */
  readonly keep: boolean;
  onWarning?: ((message: string) => void) | undefined;
  onSaved?: ((checkpoint: Checkpoint) => void) | undefined;
  /** Is given each one that storage should have kept, and did not. */
  onUnkept?: ((checkpoint: Checkpoint) => void) | undefined;
}

export function holdCheckpoint(site: URL, checkpoint: Checkpoint): void {
  latest = { ...checkpoint, site: site.href };
}

/** The site's last checkpoint, of any run. */
export async function lastCheckpoint(site: URL): Promise<Checkpoint | undefined> {
  const stored = await storedAt(trainingKey(site, "checkpoint"));
  if (latest?.site !== site.href) return stored;
  return !stored || (stored.run === latest.run && stored.reports.length <= latest.reports.length) ? latest : stored;
}

export async function discardCheckpoint(site: URL): Promise<void> {
  if (latest?.site === site.href) latest = undefined;
  const key = trainingKey(site, "checkpoint");
  if (await storedAt(key)) await del(key, trainingStore);
}

const storedAt = (key: string[]) => ifStorageWorks(() => get<Checkpoint>(key, trainingStore));

export class Checkpoints {
  private readonly key: string[];
  private keeps: boolean;
  private writing = Promise.resolve();

  constructor(
    private readonly site: URL,
    readonly identity: RunIdentity,
    private readonly keeping: Keeping,
  ) {
    this.key = trainingKey(site, "checkpoint");
    this.keeps = keeping.keep;
  }

  async find(): Promise<Checkpoint | undefined> {
    const both = [latest, await this.stored()].filter((each) => each && isOfRun(each, this.identity)) as Checkpoint[];
    return both.sort((a, b) => b.reports.length - a.reports.length)[0];
  }

  /** The next step does not wait for the disk, but the next checkpoint does. */
  async save(contents: Omit<Checkpoint, keyof RunIdentity>): Promise<void> {
    const checkpoint = { ...contents, ...this.identity };
    holdCheckpoint(this.site, checkpoint);
    this.keeping.onSaved?.(checkpoint);
    await this.writing;
    if (this.keeps) this.writing = this.write(checkpoint);
    else if (this.keeping.keep) this.keeping.onUnkept?.(checkpoint);
  }

  async settled(): Promise<void> {
    await this.writing;
  }

  async discard(): Promise<void> {
    if (latest?.run === this.identity.run) latest = undefined;
    await this.writing;
    if ((await this.stored())?.run === this.identity.run) await del(this.key, trainingStore);
  }

  private async write(checkpoint: Checkpoint): Promise<void> {
    try {
      await set(this.key, checkpoint, trainingStore);
    } catch {
      this.keeps = false;
      this.keeping.onWarning?.(UNKEPT);
      this.keeping.onUnkept?.(checkpoint);
    }
  }

  private async stored(): Promise<Checkpoint | undefined> {
    return this.keeping.keep ? storedAt(this.key) : undefined;
  }
}
