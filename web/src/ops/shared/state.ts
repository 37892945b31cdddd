import type { Tensor } from "../../gpu/tensor.ts";

/** What a recurrent op keeps of the tokens so far. The op says how large that is, and updates it in place. */
export interface State {
  tensor(rows: number, cols: number): Tensor;
  /** Otherwise these are the text's first tokens, and the tensor may hold anything. */
  readonly continues: boolean;
}
