import type { StreamOptions } from "../../api.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";
import { finiteNumber, wholeNumber } from "../../support/arguments.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import type { Choose, TokenChooser } from "../decoding.ts";

/** Chooses tokens on the GPU. As in transformers, the penalty comes first, then temperature, top-k and top-p. */
export class Sampler implements TokenChooser {
  private readonly penalty: number;
  private readonly settings;
  private readonly random: TorchGenerator;
  /** One for each token of the reply, so that a step that is run again draws the same. */
  private readonly draws: number[] = [];

  constructor(options: StreamOptions) {
    this.penalty = finiteNumber("repetitionPenalty", options.repetitionPenalty ?? 1, { least: 1e-3 });
    this.settings = {
      temperature: finiteNumber("temperature", options.temperature ?? 0, { least: 0 }),
      topK: wholeNumber("topK", options.topK ?? 0) || Infinity,
      topP: finiteNumber("topP", options.topP ?? 1, { least: 0, most: 1 }),
    };
    this.random = new TorchGenerator(wholeNumber("seed", options.seed ?? Math.floor(Math.random() * 2 ** 32)));
  }

  startBatch(ops: Ops, text: readonly number[], made: number): Choose {
    let earlier: Tensor | undefined;
    return (logits, chosen, step) => {
      if (this.penalty !== 1) {
        earlier ??= ops.uploadTokenSet(text, logits.cols);
        ops.penalise(logits, { earlier, recent: sliceCols(chosen, 0, step) }, this.penalty);
      }
      while (this.draws.length <= made + step) this.draws.push(this.random.uniform());
      ops.sample(logits, { ...this.settings, draw: this.draws[made + step] as number }, sliceCols(chosen, step, 1));
    };
  }
}
