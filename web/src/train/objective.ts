// What training asks of a task.
import type { TrainOptions } from "../api.ts";
import type { ForwardContext } from "../model/context.ts";
import type { TrainingPass } from "./pass.ts";

/** A task's examples, ready for its model, with their loss. */
export interface Objective {
  /** What each example counts for in a batch's mean, such as its number of tokens. */
  readonly lossWeights: readonly number[];
  /** Equal for equal examples on any day, so that a run can tell its own checkpoint. */
  readonly identity: unknown;
  readonly truncated: number;
  /** What the user should be told of them. */
  readonly notes: readonly string[];
  /** Any work that is done once, before the first step. */
  prepare?(context: ForwardContext): Promise<void>;
  /**
   * Runs the forward pass of one example, and gives the pass the gradient of its loss times `scale`. Returns a
   * function that reads that value. `seed` is for any noise.
   */
  loss(pass: TrainingPass, example: number, given: { scale: number; seed: number }): Promise<() => Promise<number>>;
}

export interface TaskDefaults {
  readonly batchSize: number;
  readonly learningRate: number;
  readonly length: { readonly steps: number } | { readonly epochs: number };
  /** The options that only this task has. */
  readonly ownOptions: readonly (keyof TrainOptions)[];
}

export interface Training<TaskPipeline = unknown, Examples = unknown> extends TaskDefaults {
  /** Checks the examples, and reads any files. It needs no model. */
  read(options: TrainOptions): Promise<Examples>;
  /** The component whose linear layers may be trained, those that usually are, and those that "all-linear" leaves out. */
  layers(pipeline: TaskPipeline): { component: string; usual: readonly string[]; heads: readonly string[] };
  /** `task_type` in PEFT's config. */
  readonly peftTask: string | null;
  /** The site's settings that an adapter is of little use without, and so records. */
  readonly recordedSettings: readonly string[];
  objective(pipeline: TaskPipeline, examples: Examples, options: TrainOptions): Promise<Objective>;
}
