import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import { chosenVariant, type VariantSet } from "../../tuning/tunable.ts";
import addDot from "../shared/add-dot.wgsl";
import shared from "./attention.wgsl";
import registersBody from "./attention-registers.wgsl";
import tiledBody from "./attention-tiled.wgsl";

const REGISTERS = { name: "attention-registers", op: "attention", source: shared + registersBody };
const TILED = { name: "attention-tiled", op: "attention", source: addDot + shared + tiledBody };

export type AttentionVariant = "registers" | "tiled";
export const ATTENTION: VariantSet<AttentionVariant> = { name: "attention", portable: "registers" };
export const DEFINITION = [REGISTERS, TILED];

/** The widest head whose values fit in the 16 KiB of workgroup memory that every GPU has. */
const WIDEST_TILED_HEAD = 768;

/** Each row has `headDim` running sums, and WebKit allows all of a function's variables 8,192 bytes. */
const rowsInRegisters = (headDim: number): number => (headDim <= 384 ? 4 : headDim <= 768 ? 2 : 1);

export interface Attention {
  readonly headDim: number;
  /** Makes it causal: the first query stands at this position, and none sees a later key. */
  readonly position?: number;
  readonly into?: Tensor;
}

/** q: [queries, heads * headDim]; k, v: [keys, keyHeads * headDim] */
export function attention(gpu: Gpu, q: Tensor, k: Tensor, v: Tensor, options: Attention): Tensor {
  const { headDim, position } = options;
  const out = options.into ?? gpu.empty(q.rows, q.cols);
  const heads = q.cols / headDim;
  const aligned = [headDim, q.offset, k.offset, v.offset].every((value) => value % 4 === 0);
  const args = {
    queries: q.rows,
    heads,
    headsPerKeyHead: q.cols / k.cols,
    scale: headDim ** -0.5,
    keys: k.rows,
    firstLimit: position === undefined ? k.rows : position + 1,
    q,
    k,
    v,
    out,
  };
  const work = 4 * q.rows * k.rows * q.cols;
  if (chosenVariant(gpu, ATTENTION) === "registers" || headDim > WIDEST_TILED_HEAD) {
    const tileRows = q.rows === 1 || gpu.tuning.compactKernels ? 1 : rowsInRegisters(headDim);
    gpu.run(REGISTERS, { headDim, aligned, tileRows }, args, ceilDiv(heads * ceilDiv(q.rows, tileRows), 4), work);
  } else {
    const tile = { down: 8, tileRows: q.rows <= 8 ? 1 : headDim > 128 ? 2 : 4 };
    gpu.run(TILED, { headDim, aligned, ...tile }, args, heads * ceilDiv(q.rows, tile.down * tile.tileRows), work);
  }
  return out;
}
