// What the visitor asked to train. It is kept until the run ends, so that a reload can go on with it.
import { delMany, get, set } from "idb-keyval";
import type { StepReport, TrainOptions } from "../../api.ts";
import { trainingKey, trainingStore } from "../../own/training-store.ts";
import type { Checkpoint } from "../../train/checkpoints.ts";
import type { Stack } from "./host.ts";

/** It is stored as it is, so its fields may only grow. */
export interface Request {
  readonly files: readonly File[];
  /** The panel's fields, by name. One that is disabled or unchecked is absent. */
  readonly fields: Readonly<Record<string, string>>;
  /** The adapters that stay on. */
  readonly frozen: Stack;
}

export function optionsOf({ files, fields }: Request): TrainOptions {
  const numbers = ["steps", "learningRate", "batchSize", "heldOut", "rank"].filter((name) => name in fields);
  return {
    ...Object.fromEntries(numbers.map((name) => [name, Number(fields[name])])),
    examples: files,
    from: fields.from || undefined,
    targets: fields.targets?.match(/[^\s,]+/g) ?? undefined,
    caption: fields.caption || undefined,
  };
}

/** Where storage is full or turned off there is nothing to find, and the trainer says so. */
async function ifStorageWorks<T>(work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch {
    return undefined;
  }
}

export async function keepRequest(site: URL, request: Request): Promise<void> {
  await ifStorageWorks(async () => {
    // A chosen file only points to the disk, where it may be moved or changed.
    const files = await Promise.all(request.files.map(async (file) => new File([await file.arrayBuffer()], file.name)));
    await set(trainingKey(site, "request"), { ...request, files }, trainingStore());
  });
}

export function keptRun(site: URL): Promise<{ request: Request; reports: readonly StepReport[] } | undefined> {
  return ifStorageWorks(async () => {
    const request = await get<Request>(trainingKey(site, "request"), trainingStore());
    const checkpoint = request && (await get<Checkpoint>(trainingKey(site, "checkpoint"), trainingStore()));
    return request && { request, reports: checkpoint?.reports ?? [] };
  });
}

export async function forgetRun(site: URL): Promise<void> {
  await ifStorageWorks(() => delMany([trainingKey(site, "request"), trainingKey(site, "checkpoint")], trainingStore()));
}
