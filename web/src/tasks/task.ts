import type { Model } from "../api.ts";
import type { Family } from "../families/family.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { ForwardContext, JobOptions } from "../model/context.ts";
import type { Tokenizer } from "../model/tokenizer.ts";
import type { Weights } from "../model/weights.ts";

export interface JobRunner {
  readonly gpu: Gpu;
  /** Runs `job` after those before it, and frees its tensors when it ends. */
  run<T>(options: JobOptions, job: (context: ForwardContext) => Promise<T>): Promise<T>;
}

export interface TaskParts<FamilyModel, Settings> {
  readonly model: FamilyModel;
  /** `settings` in site.json. */
  readonly settings: Settings;
  readonly queue: JobRunner;
  readonly weights: Weights;
  readonly tokenizer: Tokenizer;
  readonly adapters: { readonly steps: number | undefined };
}

/** The methods of the public `Model` that belong to one task or another. */
export type TaskMethods = Pick<Model, "generate" | "stream">;

/** What a site does, such as chat. `FamilyModel` is the interface that each of its families implements. */
export interface Task<FamilyModel = unknown, Settings = unknown> {
  /** A sentence for someone who has called another task's method. */
  readonly description: string;
  readonly families: Readonly<Record<string, Family<FamilyModel>>>;
  open(parts: TaskParts<FamilyModel, Settings>): Partial<TaskMethods>;
}
