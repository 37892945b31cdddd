import type { StreamOptions } from "../../api.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { Ops } from "../../ops/ops.ts";
import { finiteNumber, wholeNumber } from "../../support/arguments.ts";
import { TorchGenerator } from "../../support/torch-random.ts";
import type { Choose, TokenChooser } from "../decoding.ts";

/** Stands for minus infinity, which the sampler would take for an overflow. */
const NEVER = -1e30;

/** What a chat completion adds to the sampling of `stream`. */
export interface Steering {
  readonly penalties: { readonly frequency: number; readonly presence: number };
  readonly logitBias: ReadonlyMap<number, number>;
  /** Says which tokens may come next, or nothing where all may. */
  readonly allowed?: (() => ((token: number) => boolean) | undefined) | undefined;
  readonly onLogits?: ((logits: Float32Array) => void) | undefined;
}

function biasFor(steering: Steering, reply: readonly number[], words: number): Float32Array | undefined {
  const { frequency, presence } = steering.penalties;
  const isAllowed = steering.allowed?.();
  if (!(isAllowed || frequency || presence || steering.logitBias.size)) return undefined;
  const bias = new Float32Array(words);
  const add = (token: number, amount: number) => {
    bias[token] = (bias[token] as number) + amount;
  };
  for (const [token, amount] of steering.logitBias) add(token, amount);
  for (const token of reply) add(token, -frequency);
  for (const token of new Set(reply)) add(token, -presence);
  return isAllowed ? bias.map((amount, token) => (isAllowed(token) ? amount : NEVER)) : bias;
}

/** Chooses tokens on the GPU. As in transformers, the penalties come first, then temperature, top-k and top-p. */
export class Sampler implements TokenChooser {
  private readonly penalty: number;
  private readonly settings;
  private readonly random: TorchGenerator;
  /** One for each token of the reply, so that a step that is run again draws the same. */
  private readonly draws: number[] = [];

  readonly stepwise: boolean;
  readonly onLogits: Steering["onLogits"];

  constructor(
    options: StreamOptions,
    private readonly steering?: Steering,
  ) {
    this.onLogits = steering?.onLogits;
    this.stepwise = Boolean(steering?.allowed ?? steering?.onLogits);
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
    let steered: { bias: Tensor; earlier: Tensor } | undefined;
    return (logits, chosen, step) => {
      const { steering } = this;
      const recent = sliceCols(chosen, 0, step);
      if (this.penalty !== 1) {
        earlier ??= ops.uploadTokenSet(text, logits.cols);
        ops.penalise(logits, { earlier, recent }, this.penalty);
      }
      if (steering && step === 0) {
        const reply = text.slice(text.length - made);
        const bias = biasFor(steering, reply, logits.cols);
        steered = bias && { bias: ops.upload(bias, 1, logits.cols), earlier: ops.uploadTokenSet(reply, logits.cols) };
      }
      if (steering && steered) ops.addBias(logits, { ...steered, recent }, steering.penalties);
      while (this.draws.length <= made + step) this.draws.push(this.random.uniform());
      ops.sample(logits, { ...this.settings, draw: this.draws[made + step] as number }, sliceCols(chosen, step, 1));
    };
  }
}
