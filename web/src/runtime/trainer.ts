// `model.train`. It is a script of its own, which only a visitor who trains downloads.
import type { TrainedAdapter, TrainOptions } from "../api.ts";
import type { OwnAdapter } from "../own/adapter.ts";
import { sha256 } from "../support/checksums.ts";
import { lookUp } from "../support/registry.ts";
import { TRAININGS } from "../tasks/training-registry.ts";
import { Checkpoints } from "../train/checkpoints.ts";
import { countParameters, type Factors } from "../train/factors.ts";
import { type Outcome, type Run, runSteps } from "../train/loop.ts";
import { packTrained, unpackFactors } from "../train/packed-files.ts";
import { peftFiles, readPeftFiles } from "../train/peft-files.ts";
import { checkOptions, settingsFor } from "../train/settings.ts";
import { startingFactors } from "../train/starting-factors.ts";
import { linearLayers, targetModules } from "../train/targets.ts";
import type { Folder } from "../weights/folder.ts";
import type { Site } from "../weights/site.ts";
import type { Engine } from "./architecture.ts";
import type { OwnAdapters } from "./own-adapters.ts";
import type { Recovery } from "./recovery.ts";

interface Host {
  readonly url: URL;
  readonly site: Site;
  readonly base: Folder;
  readonly model: Recovery<Engine>;
  readonly own: OwnAdapters;
}

/** What the page, the command and the tests add to the public options. */
export interface Extras extends Pick<Run, "onGradients"> {
  /** A PEFT config and its weights to go on from, as the packer writes them. */
  readonly fromFiles?: readonly [Blob, Blob] | undefined;
  /** Gives the result an `adapter`, with its files. */
  readonly withFiles?: boolean;
}

export type Trained = TrainedAdapter & { readonly adapter?: OwnAdapter };

/** Refuses what it can before any model is loaded, and returns the examples. */
export async function checkRequest(pipeline: string, options: TrainOptions): Promise<unknown> {
  const task = lookUp(TRAININGS, "task that can be trained", pipeline);
  checkOptions(options, task);
  return task.read(options);
}

let last: Promise<unknown> = Promise.resolve();

/** One at a time, so that a run which resumes finds the checkpoint that its pause is still writing. */
export function train(
  host: Host,
  { fromFiles, withFiles, onGradients, ...options }: TrainOptions & Extras,
): Promise<Trained> {
  const trained = last.then(async () => {
    const { adapter, ...result } = await trainNow(host, options, { fromFiles, onGradients });
    return withFiles ? { ...result, adapter } : result;
  });
  last = trained.catch(() => {});
  return trained;
}

async function trainNow(host: Host, options: TrainOptions, extras: Extras): Promise<Required<Trained>> {
  const { url, site, base, model, own } = host;
  const { signal, onWarning } = options;
  const task = lookUp(TRAININGS, "task that can be trained", site.pipeline);
  const examples = await checkRequest(site.pipeline, options);
  own.checkName(options.name);
  const { component, ...choices } = task.layers(model.engine);
  const layers = linearLayers(model.engine.weights.layers, component);
  const start = startingFactors({ ...choices, layers }, options, await earlierFactors(host, options, extras));

  const told = new Set<string>();
  const { outcome, checkpoints, truncated } = await model.run(async (engine) => {
    const { queue, weights } = engine;
    const objective = await task.objective(engine, examples, options);
    const settings = settingsFor(options, task, objective.weights.length);
    // A recovery repeats all of this.
    for (const note of objective.notes) if (!told.has(note) && told.add(note)) onWarning?.(note);
    await turnOff(engine, [options.from, options.name]);
    return queue.run({ signal }, async (context) => {
      const frozen = engine.adapters.info.flatMap(({ name, strength }) => (strength ? [[name, strength]] : [])).sort();
      const run = await hashOf([site.base.sha256, frozen, settings, objective.identity], start);
      const checkpoints = new Checkpoints(url, run, options.keep !== false, onWarning);
      const given = { ...options, ...extras, gpu: queue.gpu, weights, objective, settings, start, checkpoints };
      return { outcome: await runSteps(given, context), checkpoints, truncated: objective.truncated };
    });
  });
  if (!hasEffect(outcome)) {
    await checkpoints.discard();
    throw new Error(outcome.problem ?? "Training ended before it had changed anything. Let it take more steps.");
  }

  const { factors, reports } = outcome;
  const targets = targetModules([...factors.keys()], layers);
  const peft = peftFiles(factors, { base: base.manifest.repo ?? null, task: task.peftTask, targets });
  const packed = await packTrained(factors, peft);
  const { name, notes } = await own.addPacked(packed, { name: options.name, keep: options.keep });
  await checkpoints.discard();
  for (const note of notes) onWarning?.(note);
  return {
    name,
    losses: reports.map(({ loss }) => loss),
    heldOutLosses: reports.flatMap(({ heldOutLoss: loss }, i) => (loss === undefined ? [] : [{ step: i + 1, loss }])),
    parameters: countParameters(factors),
    truncated,
    problem: outcome.problem && `${outcome.problem} The adapter is as it was after step ${reports.length}.`,
    adapter: { ...packed, name },
  };
}

const hasEffect = ({ factors, reports }: Outcome): boolean =>
  reports.length > 0 && [...factors.values()].some(({ up }) => up.some(Boolean));

async function earlierFactors({ model }: Host, { from, signal }: TrainOptions, { fromFiles }: Extras) {
  if (fromFiles) return readPeftFiles(...fromFiles);
  if (from === undefined) return undefined;
  const { adapters, weights } = model.engine;
  return unpackFactors(from, await adapters.named(from).open(signal), weights.layers, signal);
}

/** The result takes the place of these, so it must not be trained on top of them. */
async function turnOff({ queue, adapters }: Engine, names: readonly (string | undefined)[]): Promise<void> {
  // Earlier calls may still be changing the set.
  await queue.run({}, async () => {});
  const on = adapters.info.filter(({ strength }) => strength);
  const staying = on.filter(({ name }) => !names.includes(name));
  if (staying.length === on.length) return;
  await adapters.set(Object.fromEntries(staying.map(({ name, strength }) => [name, strength])), {});
}

async function hashOf(facts: unknown, start: Factors): Promise<string> {
  const layers = [...start].flatMap(([name, { alpha, down, up }]) => [name, `${alpha}`, down, up]);
  return sha256(new Uint8Array(await new Blob([JSON.stringify(facts), ...layers] as BlobPart[]).arrayBuffer()));
}
