import type { StreamOptions } from "../../api.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";
import { finiteNumber, wholeNumber } from "../../support/arguments.ts";
import { TorchGenerator } from "../../support/torch-random.ts";

type Choose = (ops: Ops, logits: Tensor, seen: ReadonlySet<number>) => Promise<number>;

/**
 * Chooses tokens from logits, on the GPU. As in transformers, the penalty comes first, then temperature, top-k and
 * top-p. `chosen` counts the tokens of this reply that an earlier sampler drew.
 */
export function sampler(gpu: Gpu, options: StreamOptions, chosen: number): Choose {
  const penalty = finiteNumber("repetitionPenalty", options.repetitionPenalty ?? 1, { least: 1e-3 });
  const temperature = finiteNumber("temperature", options.temperature ?? 0, { least: 0 });
  const topK = wholeNumber("topK", options.topK ?? 0) || Infinity;
  const topP = finiteNumber("topP", options.topP ?? 1, { least: 0, most: 1 });
  const random = new TorchGenerator(wholeNumber("seed", options.seed ?? Math.floor(Math.random() * 2 ** 32)));
  for (let i = 0; i < chosen; i++) random.uniform();

  return async (ops, logits, seen) => {
    if (penalty !== 1) ops.penalise(logits, seen, penalty);
    const [token = -1] = await gpu.read(ops.sample(logits, { temperature, topK, topP, draw: random.uniform() }));
    if (token < 0) throw new Error("The model's output overflowed. Lower the adapter's strength.");
    return token;
  };
}
