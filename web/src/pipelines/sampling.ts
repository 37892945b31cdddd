import type { StreamOptions } from "../api.ts";
import { finite, whole } from "./options.ts";
import { TorchGenerator } from "./random.ts";

/** Chooses tokens from logits. As in transformers, temperature comes first, then top-k, then top-p. */
export function sampler(options: StreamOptions): (logits: Float32Array) => number {
  const temperature = finite("temperature", options.temperature ?? 0, { least: 0 });
  const topK = whole("topK", options.topK ?? 0) || Infinity;
  const topP = finite("topP", options.topP ?? 1, { least: 0, most: 1 });
  const random = new TorchGenerator(whole("seed", options.seed ?? Math.floor(Math.random() * 2 ** 32)));

  return (logits) => {
    const logit = (id: number) => logits[id] as number;
    const best = logits.reduce((best, value, id) => (value > logit(best) ? id : best), 0);
    if (!logits.every(Number.isFinite)) throw new Error("The model's output overflowed. Lower the adapter's strength.");
    if (temperature === 0) return best;

    const weight = (id: number) => Math.exp((logit(id) - logit(best)) / temperature);
    const total = (ids: readonly number[]) => ids.reduce((sum, id) => sum + weight(id), 0);
    /** The place in `ids` at which their weights add up to `mass`. */
    const reach = (ids: readonly number[], mass: number) => {
      let at = 0;
      for (let sum = weight(ids[0] as number); sum < mass && at < ids.length - 1; ) sum += weight(ids[++at] as number);
      return at;
    };
    // Tokens this unlikely could never be drawn, and leaving them out shortens the sort.
    const possible = Array.from(logits.keys()).filter((id) => weight(id) > 1e-12);
    const likeliest = possible.sort((a, b) => logit(b) - logit(a)).slice(0, topK);
    const nucleus = likeliest.slice(0, reach(likeliest, topP * total(likeliest)) + 1);
    return nucleus[reach(nucleus, random.uniform() * total(nucleus))] as number;
  };
}
