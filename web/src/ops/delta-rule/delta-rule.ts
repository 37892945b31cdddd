// The gated delta rule: attention whose memory is one matrix a head, however long the text is.
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import type { State } from "../shared/state.ts";
import source from "./delta-rule.wgsl";

const DELTA_RULE = { name: "delta-rule", source };
const THREADS = 32;

export interface DeltaRule {
  /** Of queries and keys. It is a multiple of four, and `keyHeads` divides the number of heads. */
  readonly keyDim: number;
  readonly keyHeads: number;
  /** [tokens, 2 * heads]: how strongly each head writes, before a sigmoid, and then its time step, before a softplus. */
  readonly gates: Tensor;
  /** [1, heads] each. A head's memory fades by exp(-exp(logRate) * softplus(step + stepBias)) at each token. */
  readonly logRate: Tensor;
  readonly stepBias: Tensor;
}

/** x: [tokens, queries + keys + values], not a window on another tensor. Returns [tokens, values]. */
export function deltaRule(gpu: Gpu, x: Tensor, { keyDim, keyHeads, ...gating }: DeltaRule, state: State): Tensor {
  const [heads, cols] = [gating.logRate.cols, x.cols - 2 * keyHeads * keyDim];
  const out = gpu.empty(x.rows, cols);
  const memory = { memory: state.tensor(keyDim / 4, 4 * cols), continues: state.continues };
  const args = { rows: x.rows, cols, heads, keyHeads, scale: keyDim ** -0.5, x, ...gating, ...memory, out };
  gpu.run(
    DELTA_RULE,
    { vec4s: keyDim / 4, threads: THREADS },
    args,
    ceilDiv(cols, THREADS),
    14 * x.rows * cols * keyDim,
  );
  return out;
}
