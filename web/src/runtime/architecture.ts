// Finds the task and the family that a site needs, and puts their model together.
import type { Gpu } from "../gpu/gpu.ts";
import type { Tokenizer } from "../model/tokenizer.ts";
import { Weights } from "../model/weights.ts";
import { schemeNamed } from "../schemes/registry.ts";
import { lookUp } from "../support/registry.ts";
import { TASKS } from "../tasks/registry.ts";
import type { TaskMethods } from "../tasks/task.ts";
import type { Folder } from "../weights/folder.ts";
import { schemeOf } from "../weights/manifest.ts";
import type { Site } from "../weights/site.ts";
import { AdapterSet } from "./adapter-set.ts";
import { JobQueue } from "./queue.ts";

/** Refuses an unknown task, family or scheme at once, before anything large is downloaded. */
export function architectureOf({ pipeline, settings }: Pick<Site, "pipeline" | "settings">, base: Folder) {
  const { manifest } = base;
  const task = lookUp(TASKS, "task", pipeline);
  const family = lookUp(task.families, `${pipeline} family`, manifest.family);
  for (const name of new Set(manifest.entries.map(schemeOf))) if (name !== undefined) schemeNamed(name);

  return {
    tunedOps: family.tunedOps,
    assemble(gpu: Gpu, tokenizer: Tokenizer) {
      const weights = new Weights(gpu, base, family.layout(manifest.model));
      const queue = new JobQueue(gpu, weights);
      const adapters = new AdapterSet(queue, weights);
      const model = family.build({ gpu, weights, tokenizer, config: manifest.model, settings });
      const loaded = { model, settings, queue, weights, tokenizer, adapters };
      const methods = task.open(loaded);

      function method<Name extends keyof TaskMethods>(name: Name): TaskMethods[Name] {
        const found = methods[name];
        if (!found) throw new Error(`${task.description} Call ${Object.keys(methods).join(" or ")}, not ${name}.`);
        return found;
      }
      return { ...loaded, method };
    },
  };
}

/** A model on one device. */
export type Engine = ReturnType<ReturnType<typeof architectureOf>["assemble"]>;
