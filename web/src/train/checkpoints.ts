// Keeps the latest checkpoint of a site's training, in memory and in the browser's storage.
import { del, get, set } from "idb-keyval";
import type { StepReport } from "../api.ts";
import { trainingKey, trainingStore } from "../own/training-store.ts";
import type { OptimiserState } from "./parameters.ts";

/** It is stored as it is, so its fields may only grow. */
export interface Checkpoint {
  /** A hash of all that decides the run's course. */
  readonly run: string;
  /** One for each step that was taken. */
  readonly reports: readonly StepReport[];
  readonly state: OptimiserState;
}

const UNKEPT = "The browser's storage is full or turned off, so this training would be lost on a reload.";

/** It serves a run that was paused or put on the GPU again, where there is no storage. */
let latest: Checkpoint | undefined;

export class Checkpoints {
  private readonly key: string[];
  private writing = Promise.resolve();

  constructor(
    site: URL,
    private readonly run: string,
    private keeps: boolean,
    private readonly onWarning: ((message: string) => void) | undefined,
  ) {
    this.key = trainingKey(site, "checkpoint");
  }

  async find(): Promise<Checkpoint | undefined> {
    const both = [latest, await this.stored()].filter((each) => each?.run === this.run) as Checkpoint[];
    return both.sort((a, b) => b.reports.length - a.reports.length)[0];
  }

  /** The next step does not wait for the disk, but the next checkpoint does. */
  async save(reports: readonly StepReport[], state: OptimiserState): Promise<void> {
    latest = { run: this.run, reports: [...reports], state };
    await this.writing;
    if (this.keeps) this.writing = this.write(latest);
  }

  async settled(): Promise<void> {
    await this.writing;
  }

  async discard(): Promise<void> {
    if (latest?.run === this.run) latest = undefined;
    await this.writing;
    if ((await this.stored())?.run === this.run) await del(this.key, trainingStore());
  }

  private async write(checkpoint: Checkpoint): Promise<void> {
    try {
      await set(this.key, checkpoint, trainingStore());
    } catch {
      this.keeps = false;
      this.onWarning?.(UNKEPT);
    }
  }

  private async stored(): Promise<Checkpoint | undefined> {
    try {
      return this.keeps ? await get(this.key, trainingStore()) : undefined;
    } catch {
      return undefined;
    }
  }
}
