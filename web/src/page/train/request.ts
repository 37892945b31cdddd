// What the visitor asked to train. It is kept until the run ends, so that a reload can go on with it.
import { delMany, get, set } from "idb-keyval";
import type { StepReport, TrainOptions } from "../../api.ts";
import { trainingKey, trainingStore } from "../../own/training-store.ts";
import { ifStorageWorks } from "../../support/database.ts";
import { withLock } from "../../support/locks.ts";
import type { Checkpoint } from "../../train/checkpoints.ts";
import type { Stack } from "./host.ts";

const PATIENCE_MILLISECONDS = 1000;

/** It is stored as it is, so its fields may only grow. */
export interface Request {
  readonly files: readonly File[];
  /** The panel's fields, by name. One that is disabled or unchecked is absent. */
  readonly fields: Readonly<Record<string, string>>;
  /** The adapters that stay on. */
  readonly frozen: Stack;
}

export function optionsOf({ files, fields }: Request): TrainOptions {
  const numbers = ["steps", "learningRate", "batchSize", "heldOut", "rank", "maxLength", "resolution"].filter(
    (name) => fields[name],
  );
  return {
    ...Object.fromEntries(numbers.map((name) => [name, Number(fields[name])])),
    examples: files,
    from: fields.from || undefined,
    targets: fields.targets?.match(/[^\s,]+/g) ?? undefined,
    caption: fields.caption || undefined,
  };
}

/** A chosen file only points to the disk, where it may be moved or changed while the run goes on. */
export async function copiesOf(files: readonly File[]): Promise<File[]> {
  const copies: File[] = [];
  for (const file of files) copies.push(new File([await file.arrayBuffer()], file.name));
  return copies;
}

/** Says whether it could. */
export async function keepRequest(site: URL, request: Request): Promise<boolean> {
  const kept = await ifStorageWorks(() => set(trainingKey(site, "request"), request, trainingStore).then(() => true));
  return kept ?? false;
}

/** A site has one run, which one tab may have at a time. Returns the function that lets go of it, unless another has it. */
export function claimRun(site: URL): Promise<(() => void) | undefined> {
  return new Promise((resolve) => {
    // The page that this one was reloaded from may take a moment to let go.
    const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
    const hold = () => new Promise<void>((release) => resolve(() => release()));
    withLock(trainingKey(site, "request").join(" "), { signal }, hold).catch(() => resolve(undefined));
  });
}

export function keptRun(site: URL): Promise<{ request: Request; reports: readonly StepReport[] } | undefined> {
  return ifStorageWorks(async () => {
    const request = await get<Request>(trainingKey(site, "request"), trainingStore);
    const checkpoint = request && (await get<Checkpoint>(trainingKey(site, "checkpoint"), trainingStore));
    return request && { request, reports: checkpoint?.reports ?? [] };
  });
}

export async function forgetRun(site: URL): Promise<void> {
  await ifStorageWorks(() => delMany([trainingKey(site, "request"), trainingKey(site, "checkpoint")], trainingStore));
}
