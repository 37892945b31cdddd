// Which layers are trained, by PEFT's rule: a target is a layer's name, or the end of it after a dot.
import type { Layers } from "../model/layers.ts";

const ALL = "all-linear";

const matches = (layer: string, target: string): boolean => `.${layer}`.endsWith(`.${target}`);
const lastWord = (layer: string): string => /[^.]+(\.\d+)?$/.exec(layer)?.[0] ?? layer;
const only = (layers: Layers, wanted: (name: string) => boolean): Layers =>
  new Map([...layers].filter(([name]) => wanted(name)));

export const linearLayers = (layers: Layers, component: string): Layers =>
  new Map([...layers].filter(([, layer]) => layer.component === component && !layer.isEmbedding));

export const matching = (layers: Layers, targets: readonly string[]): Layers =>
  only(layers, (name) => targets.some((target) => matches(name, target)));

/** The user's choice, each part of which must name something. */
export function chosenLayers(layers: Layers, given: unknown, heads: readonly string[]): Layers {
  const targets = [given].flat();
  if (!targets.length || !targets.every((target) => typeof target === "string")) {
    throw new TypeError(`targets must be a list of layers' names, or "${ALL}".`);
  }
  const everyBody = [...layers.keys()].filter((name) => !heads.includes(name));
  const named = targets.flatMap((target) => (target === ALL ? everyBody : [target]));
  const unknown = named.find((target) => !layers.has(target) && matching(layers, [target]).size === 0);
  if (unknown !== undefined) {
    const known = [...new Set([...layers.keys()].map(lastWord))].join(", ");
    throw new RangeError(`This model has no linear layer named ${JSON.stringify(unknown)}. It has: ${known}.`);
  }
  return matching(layers, named);
}

/** For PEFT's config: the ends of the names where PEFT would find the same layers by them, and else the names. */
export function targetModules(trained: readonly string[], layers: Layers): readonly string[] {
  const ends = [...new Set(trained.map(lastWord))];
  const isContainer = (end: string) => [...layers.keys()].some((name) => `.${name}`.includes(`.${end}.`));
  return matching(layers, ends).size === trained.length && !ends.some(isContainer) ? ends : trained;
}
