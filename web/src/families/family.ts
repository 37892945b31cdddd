import type { Gpu } from "../gpu/gpu.ts";
import type { Layout } from "../model/layers.ts";
import type { Tokenizer } from "../model/tokenizer.ts";
import type { Weights } from "../model/weights.ts";
import type { Tunable } from "../tuning/tunable.ts";

/** What a model is made of. Its caches may use `gpu`, and its forward pass uses only the ops. */
export interface ModelParts<Config, Settings = unknown> {
  readonly gpu: Gpu;
  readonly weights: Weights;
  readonly tokenizer: Tokenizer;
  /** `model` in the base's manifest. */
  readonly config: Config;
  /** `settings` in site.json. */
  readonly settings: Settings;
}

/** An architecture. `Model` is the interface that its task drives. */
export interface Family<Model, Config = unknown, Settings = unknown> {
  /** Those of its ops that have variants. */
  readonly tunedOps: readonly Tunable[];
  layout(config: Config): Layout;
  /** Names the model's blocks of weights. Nothing is read until they are needed. */
  build(parts: ModelParts<Config, Settings>): Model;
}
