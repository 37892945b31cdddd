import type { TrainOptions } from "../api.ts";
import { type Files, peftFolderIn } from "../own/adapter.ts";
import type * as Trainer from "../runtime/trainer.ts";
import { loaded, post } from "./session.ts";

interface Request {
  readonly options: Omit<TrainOptions, "examples">;
  /** Of the files of examples. Any two that follow them in the page's input are the adapter to go on from. */
  readonly names: readonly string[];
}

const givenFiles = () => [...(document.querySelector("input")?.files ?? [])];

function withExamples({ options, names }: Request): TrainOptions {
  const files = givenFiles();
  return { ...options, examples: names.map((name, i) => new File([files[i] as File], name)) };
}

/** It needs no model, so that a mistake in the examples costs no loading. */
export async function checkTraining({ pipeline, ...request }: Request & { pipeline: string }): Promise<void> {
  const trainer: typeof Trainer = await import(new URL("site/assets/train/trainer.js", import.meta.url).href);
  await trainer.checkRequest(pipeline, withExamples(request));
}

export async function train(request: Request): Promise<Trainer.Trained> {
  const [config, weights] = givenFiles().slice(request.names.length);
  // In order, so that a checkpoint's files never overtake the result's.
  let posted: Promise<unknown> = Promise.resolve();
  const send = (...message: Parameters<typeof post>) => {
    posted = posted.then(() => post(...message));
  };
  const sendFolder = (files: Files, step: number) => {
    for (const [name, file] of files) send({ kind: "file", name, step }, file);
  };
  const fromFiles = config && weights && ([config, weights] as const);
  const extras: Trainer.Extras = { withFiles: true, fromFiles, onCheckpoint: sendFolder };
  try {
    const { adapter, ...result }: Trainer.Trained = await loaded().train({
      ...withExamples(request),
      ...extras,
      keep: false,
      onStep: (step, steps, { loss }) => send({ kind: "step", step, steps, loss }),
      onWarning: (message) => send({ kind: "warning" }, message),
    });
    sendFolder(peftFolderIn(adapter?.files ?? new Map()), result.losses.length);
    return result;
  } finally {
    await posted;
  }
}
