import type { CompletionChunk, CompletionRequest, Model, RequestOptions } from "../api.ts";
import type { Family } from "../families/family.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { ForwardContext, JobOptions } from "../model/context.ts";
import type { Tokenizer } from "../model/tokenizer.ts";
import type { Weights } from "../model/weights.ts";

export interface JobRunner {
  readonly gpu: Gpu;
  /** Runs `job` after those before it, and frees its tensors when it ends. */
  run<T>(options: JobOptions, job: (context: ForwardContext) => Promise<T>): Promise<T>;
  /** Runs `tidy` once the jobs so far have ended, which is at once if there are none. */
  afterwards(tidy: () => void): void;
  readonly disposed: boolean;
}

export interface Pipeline<FamilyModel, Settings> {
  readonly model: FamilyModel;
  /** `settings` in site.json. */
  readonly settings: Settings;
  readonly queue: JobRunner;
  readonly weights: Weights;
  readonly tokenizer: Tokenizer;
  readonly adapters: {
    readonly steps: number | undefined;
    /** Counts the calls that may change which are on. */
    readonly changes: number;
    /** Counts those that have changed what the model computes. */
    readonly version: number;
  };
}

/** The methods of the public `Model` that belong to one task or another. */
export type TaskMethods = Pick<Model, "generate" | "stream" | "transcribe"> & {
  /** Always as a stream. A second call with the same `work` goes on from what the first has yielded. */
  "chat.completions.create"(
    request: CompletionRequest,
    options: RequestOptions & { readonly work: object },
  ): AsyncGenerator<CompletionChunk, void, undefined>;
};

/** What a site does, such as chat. `FamilyModel` is the interface that each of its families implements. */
export interface Task<FamilyModel = unknown, Settings = unknown> {
  /** A sentence for someone who has called another task's method. */
  readonly description: string;
  readonly families: Readonly<Record<string, Family<FamilyModel>>>;
  /** Does the task's whole job twice, for `bench`, and gives its figures. `warm` is called between the two. */
  measure(model: Model, warm: () => void): Promise<Record<string, number>>;
  open(pipeline: Pipeline<FamilyModel, Settings>): Partial<TaskMethods>;
}
