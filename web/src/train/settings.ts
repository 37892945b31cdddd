// Checks the options of `train`, and fills in their defaults.
import type { TrainOptions } from "../api.ts";
import { finiteNumber, oneOf, text, wholeNumber } from "../support/arguments.ts";
import type { TaskDefaults } from "./objective.ts";
import { SCHEDULES, type Schedule } from "./schedules.ts";

export const MAX_RANK = 256;
export const MAX_STEPS = 1_000_000;
const LARGEST_FLOAT = 3e38;

const COMMON: readonly (keyof TrainOptions)[] = [
  ...(["examples", "name", "from", "rank", "alpha", "targets", "steps", "epochs", "batchSize"] as const),
  ...(["learningRate", "schedule", "warmup", "shuffle", "seed", "heldOut", "stopAfter", "keep"] as const),
  ...(["onStep", "onWarning", "signal"] as const),
];

export interface Settings extends Schedule {
  readonly batchSize: number;
  readonly shuffle: boolean;
  readonly seed: number;
  readonly heldOut: number;
}

function positive(name: string, value: unknown): number {
  const number = finiteNumber(name, value, { most: LARGEST_FLOAT });
  if (number <= 0) throw new RangeError(`${name} must be above 0, not ${number}.`);
  return number;
}

/** All that can be checked without the model or the examples. */
export function checkOptions(options: TrainOptions, { ownOptions }: TaskDefaults): void {
  const known: readonly string[] = [...COMMON, ...ownOptions];
  for (const [key, value] of Object.entries(options)) {
    if (value !== undefined && !known.includes(key)) throw new TypeError(`Training this model has no option ${key}.`);
  }
  const checks: { [Key in keyof TrainOptions]?: (name: string, value: unknown) => unknown } = {
    from: text,
    caption: text,
    rank: (name, value) => wholeNumber(name, value, { least: 1, most: MAX_RANK }),
    alpha: positive,
    steps: (name, value) => wholeNumber(name, value, { least: 1, most: MAX_STEPS }),
    epochs: positive,
    batchSize: (name, value) => wholeNumber(name, value, { least: 1 }),
    learningRate: positive,
    schedule: (name, value) => oneOf(name, value, Object.keys(SCHEDULES)),
    warmup: wholeNumber,
    shuffle: (name, value) => oneOf(name, value, [true, false]),
    seed: wholeNumber,
    heldOut: wholeNumber,
    stopAfter: wholeNumber,
  };
  for (const [name, check] of Object.entries(checks)) {
    const value = options[name as keyof TrainOptions];
    if (value !== undefined) check(name, value);
  }
  if (options.steps !== undefined && options.epochs !== undefined)
    throw new TypeError("Give steps or epochs, not both.");
}

export function settingsFor(options: TrainOptions, task: TaskDefaults, examples: number): Settings {
  const { batchSize = task.batchSize, heldOut = 0, shuffle = true, seed = 0, warmup = 0 } = options;
  const { learningRate = task.learningRate, schedule = "cosine" } = options;
  if (heldOut >= examples) {
    throw new RangeError(`Holding out ${heldOut} of the ${examples} examples would leave none to train on.`);
  }
  const length: Pick<TrainOptions, "steps" | "epochs"> = (options.steps ?? options.epochs) ? options : task.length;
  const steps = length.steps ?? Math.ceil((length.epochs ?? 1) * Math.ceil((examples - heldOut) / batchSize));
  wholeNumber("The number of steps", steps, { most: MAX_STEPS });
  return { steps, batchSize, learningRate, schedule, warmup, shuffle, seed, heldOut };
}

export const notesOn = ({ warmup, steps }: Settings): string[] =>
  warmup >= steps ? [`The warm-up of ${warmup} steps takes the whole run, so the learning rate is never reached.`] : [];
