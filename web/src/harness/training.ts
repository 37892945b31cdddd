import type { TrainOptions } from "../api.ts";
import { PEFT_FOLDER } from "../own/adapter.ts";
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
  const extras: Trainer.Extras = { withFiles: true, fromFiles: config && weights && [config, weights] };
  const reports: Promise<unknown>[] = [];
  const { adapter, ...result }: Trainer.Trained = await loaded().train({
    ...withExamples(request),
    ...extras,
    keep: false,
    onStep: (step, steps, { loss }) => reports.push(post({ kind: "step", step, steps, loss })),
    onWarning: (message) => reports.push(post({ kind: "warning" }, message)),
  });
  await Promise.all(reports);
  for (const [path, file] of adapter?.files ?? []) {
    if (path.startsWith(PEFT_FOLDER)) await post({ kind: "file", name: path.slice(PEFT_FOLDER.length) }, file);
  }
  return result;
}
