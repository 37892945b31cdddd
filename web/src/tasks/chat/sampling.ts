import type { StreamOptions } from "../../api.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";
import { finiteNumber, wholeNumber } from "../../support/arguments.ts";
import { TorchGenerator } from "../../support/torch-random.ts";

/** Chooses tokens from logits, on the GPU. As in transformers, temperature comes first, then top-k, then top-p. */
export function sampler(gpu: Gpu, options: StreamOptions): (ops: Ops, logits: Tensor) => Promise<number> {
  const temperature = finiteNumber("temperature", options.temperature ?? 0, { least: 0 });
  const topK = wholeNumber("topK", options.topK ?? 0) || Infinity;
  const topP = finiteNumber("topP", options.topP ?? 1, { least: 0, most: 1 });
  const random = new TorchGenerator(wholeNumber("seed", options.seed ?? Math.floor(Math.random() * 2 ** 32)));

  return async (ops, logits) => {
    const [token = -1] = await gpu.read(ops.sample(logits, { temperature, topK, topP, draw: random.uniform() }));
    if (token < 0) throw new Error("The model's output overflowed. Lower the adapter's strength.");
    return token;
  };
}
