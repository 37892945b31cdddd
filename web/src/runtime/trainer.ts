// `model.train`. It is a script of its own, which only a visitor who trains downloads.

import type { DownloadOptions, TrainedAdapter, TrainOptions } from "../api.ts";
import { hasOnlyFactors } from "../model/adapters.ts";
import type { Files, OwnAdapter } from "../own/adapter.ts";
import { keep } from "../own/store.ts";
import { sha256 } from "../support/checksums.ts";
import { lookUp } from "../support/registry.ts";
import { TRAININGS } from "../tasks/training-registry.ts";
import {
  type Checkpoint,
  Checkpoints,
  discardCheckpoint,
  holdCheckpoint,
  isOfRun,
  type Keeping,
  lastCheckpoint,
  type RunIdentity,
} from "../train/checkpoints.ts";
import { countParameters, type Factors } from "../train/factors.ts";
import { unflatten } from "../train/layout.ts";
import { type Outcome, type Run, runSteps } from "../train/loop.ts";
import { packTrained, unpackFactors } from "../train/packed-files.ts";
import { peftFiles, readPeftFiles } from "../train/peft-files.ts";
import { checkOptions, notesOn, settingsFor } from "../train/settings.ts";
import { type Candidates, startingFactors } from "../train/starting-factors.ts";
import { linearLayers, targetModules } from "../train/targets.ts";
import type { Folder } from "../weights/folder.ts";
import { TOKENIZER_FILES } from "../weights/manifest.ts";
import type { Site } from "../weights/site.ts";
import type { Engine } from "./architecture.ts";
import type { OwnAdapters } from "./own-adapters.ts";
import type { Recovery } from "./recovery.ts";

interface Host {
  readonly url: URL;
  readonly site: Site;
  readonly base: Folder;
  /** The folder that holds the site's tokenizer. */
  readonly vocabulary: Folder;
  readonly model: Recovery<Engine>;
  readonly own: OwnAdapters;
}

/** What the page, the command and the tests add to the public options. */
export interface Extras
  extends Pick<Run, "onGradients">,
    Pick<DownloadOptions, "onProgress">,
    Pick<Keeping, "onUnkept"> {
  /** The last checkpoint that `onUnkept` was given. The worker that held it may since have been replaced. */
  readonly unkept?: Checkpoint | undefined;
  /** A PEFT config and its weights to go on from, as the packer writes them. */
  readonly fromFiles?: readonly [Blob, Blob] | undefined;
  /** The result's name, which is made unique when it ends, and so replaces nothing. */
  readonly newName?: string | undefined;
  /** Gives the result an `adapter`, with its files, and `isOn`. */
  readonly withFiles?: boolean | undefined;
  /** What to do with the site's paused run: refuse to replace it with another, take it as the result, or forget it. */
  readonly paused?: "spare" | "take" | "discard" | undefined;
  /** Is given a PEFT folder at each checkpoint. */
  readonly onCheckpoint?: ((files: Files, step: number) => void) | undefined;
}

export type Trained = TrainedAdapter & { readonly adapter?: OwnAdapter; readonly isOn?: boolean };

const UNCHANGED = "Training ended before it had changed anything. Let it take more steps.";
const OUTDATED = "The site or an adapter has changed since this run began, so it cannot go on. Keep it or discard it.";

const taskOf = (pipeline: string) => lookUp(TRAININGS, "task that can be trained", pipeline);

/** Refuses what it can before any model is loaded, and returns the examples. */
export async function checkRequest(pipeline: string, options: TrainOptions): Promise<unknown> {
  const task = taskOf(pipeline);
  checkOptions(options, task);
  return task.read(options);
}

let last: Promise<unknown> = Promise.resolve();

/** One at a time, so that a run which resumes finds the checkpoint that its pause is still writing. */
export function train(host: Host, given: TrainOptions & Extras): Promise<Trained> {
  const { fromFiles, newName, withFiles, paused, onCheckpoint, onGradients, onProgress, onUnkept, unkept, ...options } =
    given;
  const trained = last.then(async () => {
    host.own.checkName(options.name);
    if (paused === "discard") await discardCheckpoint(host.url);
    else if (unkept) holdCheckpoint(host.url, unkept);
    const extras = { fromFiles, paused, onCheckpoint, onGradients, onProgress, onUnkept };
    const ended = paused === "take" ? pausedRun(host) : runToItsEnd(host, options, extras).catch(withAdviceOnMemory);
    const { adapter, isOn, ...result } = await addResult(host, options, await ended, newName);
    return withFiles ? { ...result, adapter, isOn } : result;
  });
  last = trained.catch(() => {});
  return trained;
}

interface Ended extends Outcome {
  readonly checkpoints: Checkpoints;
  readonly truncated: number;
}

function candidatesOf({ site, model }: Host): Candidates {
  const { component, ...choices } = taskOf(site.pipeline).layers(model.engine);
  return { ...choices, layers: linearLayers(model.engine.weights.layers, component) };
}

const baseOf = ({ site, base }: Host) => ({ sha256: site.base.sha256, repo: base.manifest.repo ?? null });

function peftFolder(host: Host, factors: Factors, { settings = {}, base = baseOf(host) }: RunIdentity): Files {
  const targets = targetModules([...factors.keys()], candidatesOf(host).layers);
  return peftFiles(factors, {
    base: base.repo,
    task: taskOf(host.site.pipeline).peftTask,
    targets,
    settings,
  });
}

/** One that an adapter gave the whole site. One with added tokens comes with the adapter that has their rows. */
async function broughtTokenizer({ site, base, vocabulary }: Host): Promise<Files> {
  const files = new Map<string, Blob>();
  if (vocabulary === base || site.tokenizer_adapters) return files;
  for (const name of TOKENIZER_FILES) {
    files.set(name.replace("tokenizer/", ""), new Blob([await vocabulary.read(vocabulary.asset(name), {})]));
  }
  return files;
}

function withAdviceOnMemory(error: Error): never {
  error.message = error.message.replace(
    /ask for a smaller picture or a shorter text/i,
    (advice) => `${advice.startsWith("A") ? "Use" : "use"} a lower rank, fewer layers, or a lower length or resolution`,
  );
  throw error;
}

async function runToItsEnd(host: Host, options: TrainOptions, extras: Extras): Promise<Ended> {
  const { url, site, model } = host;
  const { signal, onWarning } = options;
  const [task, examples] = [taskOf(site.pipeline), await checkRequest(site.pipeline, options)];
  const earlier = await earlierFactors(host, options, extras);
  const start = await model.run(
    async ({ queue }) => startingFactors(candidatesOf(host), options, queue.gpu.memory, earlier),
    signal,
  );
  const onSaved = ({ places, state, reports, ...identity }: Checkpoint) =>
    extras.onCheckpoint?.(peftFolder(host, unflatten(places, state.values), identity), reports.length);

  const told = new Set<string>();
  return model.run(async (engine) => {
    const { queue, weights } = engine;
    const objective = await task.objective(engine, examples, options);
    const settings = settingsFor(options, task, objective.lossWeights.length);
    // A recovery repeats all of this.
    for (const note of [...objective.notes, ...notesOn(settings)])
      if (!told.has(note) && told.add(note)) onWarning?.(note);
    await turnOff(engine, [options.from, options.name]);
    return queue.run({ signal, onProgress: extras.onProgress }, async (context) => {
      const on = engine.adapters.info.filter(({ strength }) => strength);
      const frozen = on.map(({ name, strength }) => [name, strength]).sort();
      const identity = {
        run: await hashOf([site.base.sha256, frozen, settings, objective.identity], start),
        settings: Object.fromEntries(task.recordedSettings.map((key) => [key, Object(site.settings)[key]])),
        fingerprints: await host.own.fingerprints(on.map(({ name }) => name).sort()),
        manifests: site.adapters.flatMap(({ name, sha256 }) => (engine.adapters.isOn(name) ? [sha256] : [])).sort(),
        base: baseOf(host),
      };
      if (extras.paused === "spare" && !isOfRun((await lastCheckpoint(url)) ?? identity, identity)) {
        throw Object.assign(new Error(OUTDATED), { name: "OutdatedRun" });
      }
      const keeping = { keep: options.keep !== false, onWarning, onSaved, onUnkept: extras.onUnkept };
      const checkpoints = new Checkpoints(url, identity, keeping);
      const given = { ...options, ...extras, gpu: queue.gpu, weights, objective, settings, start, checkpoints };
      return { ...(await runSteps(given, context)), checkpoints, truncated: objective.truncated };
    });
  }, signal);
}

/** It needs none of the run's examples or adapters, which may be gone. */
async function pausedRun({ url }: Host): Promise<Ended> {
  const checkpoint = await lastCheckpoint(url);
  if (!checkpoint) throw new Error(UNCHANGED);
  const { reports, places, state, ...identity } = checkpoint;
  const checkpoints = new Checkpoints(url, identity, { keep: true });
  return { factors: unflatten(places, state.values), reports, problem: null, checkpoints, truncated: 0 };
}

async function addResult(
  host: Host,
  options: TrainOptions,
  ended: Ended,
  newName?: string,
): Promise<Required<Trained>> {
  const { factors, reports, problem, checkpoints, truncated } = ended;
  if (!hasEffect(ended)) {
    await checkpoints.discard();
    throw new Error(problem ?? UNCHANGED);
  }
  const peft = peftFolder(host, factors, checkpoints.identity);
  const [now, { base }] = [baseOf(host), checkpoints.identity];
  if (base?.repo && base.repo !== now.repo)
    options.onWarning?.(
      `It was trained on ${base.repo}, which is no longer this site's base. Save it to use it there.`,
    );
  // Where storage is full it is downloaded again, and the result must outlast a failure of that.
  const tokenizer = await broughtTokenizer(host).catch(({ message }: Error) => {
    options.onWarning?.(`The adapter's zip will lack this site's tokenizer and chat template. ${message}`);
    return [];
  });
  const packed = await packTrained(factors, new Map([...peft, ...tokenizer]));
  const named = { ...packed, name: newName ?? packed.name };
  // It may not fit another base, and must be kept all the same. An older checkpoint does not name its own.
  const isOn = base?.sha256 === now.sha256;
  const added = await host.own.addPacked(named, { name: options.name, keep: options.keep }, isOn);
  const adapter = { ...packed, name: added.name };
  await checkpoints.discard();
  // One that did not fit beside its checkpoint may fit in its place.
  const notes = added.notes.length ? await keep(host.url, adapter) : [];
  for (const note of notes) options.onWarning?.(note);
  return {
    name: adapter.name,
    losses: reports.map(({ loss }) => loss),
    heldOutLosses: reports.flatMap(({ heldOutLoss: loss }, i) => (loss === undefined ? [] : [{ step: i + 1, loss }])),
    parameters: countParameters(factors),
    truncated,
    problem: problem && `${problem} The adapter is as it was after step ${reports.length}.`,
    adapter,
    isOn,
  };
}

const hasEffect = ({ factors, reports }: Outcome): boolean =>
  reports.length > 0 && [...factors.values()].some(({ up }) => up.some(Boolean));

async function earlierFactors({ model }: Host, { from, signal }: TrainOptions, { fromFiles }: Extras) {
  if (fromFiles) return readPeftFiles(...fromFiles);
  if (from === undefined) return undefined;
  const { adapters, weights } = model.engine;
  const folder = await adapters.named(from).open(signal);
  if (!hasOnlyFactors(folder))
    throw new Error(`Training cannot go on from ${from}, because it has token rows or trained norms.`);
  return unpackFactors(from, folder, weights.layers, signal);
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
