// The general matrix products of the backward pass. The forward matmul takes only `x @ W.T`, with W in a scheme's layout.
import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Defines, Launch } from "../../gpu/program.ts";
import { ceilDiv, roundUp, type Tensor } from "../../gpu/tensor.ts";
import type { MatrixPart } from "../../schemes/matrix.ts";
import { DECODERS } from "../../schemes/registry.ts";
import { chosenVariant } from "../../tuning/tunable.ts";
import { MATMUL, usesWorkgroupMemory } from "../matmul/variants.ts";
import type { LoraBranch } from "../shared/lora-branch.ts";
import operands from "./gemm.wgsl";
import registersBody from "./gemm-registers.wgsl";
import tiledBody from "./gemm-tiled.wgsl";

// Each runs where the matmul that works in the same way has won, and that gives way if a browser refuses this.
const REGISTERS = { name: "gemm-registers", op: "matmul", source: DECODERS + operands + registersBody };
const TILED = { name: "gemm-tiled", op: "matmul", source: DECODERS + operands + tiledBody };

/** A thread's blocks of 4 x 4 sums, and how many threads take the same rows. */
const IN_REGISTERS = {
  compact: { down: 1, across: 1, clusterSize: 1, sharing: false },
  narrow: { down: 2, across: 2, clusterSize: 1, sharing: false },
  registers: { down: 4, across: 1, clusterSize: 8, sharing: false },
  "subgroup-shuffle": { down: 4, across: 2, clusterSize: 4, sharing: true },
};

/** In a batch it is the first of several matrices, which lie `step` elements apart. */
export interface Operand extends Tensor {
  readonly transposed?: boolean;
  readonly step?: number;
}

export const transposed = (x: Operand): Operand => ({ ...x, transposed: true });

export interface GemmOptions {
  readonly scale?: number;
  /** Whether to add to the output, and not replace it. */
  readonly adds?: boolean;
  /** How many products there are in the batch. */
  readonly batch?: number;
  /** How many in a row have the same right operand. */
  readonly productsPerRight?: number;
  /** How many in a row are summed into one output. */
  readonly productsPerOutput?: number;
}

function plan(gpu: Gpu, { rows, cols }: Tensor, outputs: number): Launch {
  const variant = chosenVariant(gpu, MATMUL);
  if (usesWorkgroupMemory(variant)) {
    const groupsOf = (blocks: number) => outputs * ceilDiv(rows, 32 * blocks) * ceilDiv(cols, 32 * blocks);
    const blocks = Math.min(rows, cols) <= 32 || groupsOf(2) < gpu.tuning.fewestTiles ? 1 : 2;
    return { kernel: TILED, defines: { blocks, ragged: true }, groups: groupsOf(blocks) };
  }
  const size = gpu.tuning.compactKernels ? "compact" : rows <= 8 || cols < 32 ? "narrow" : undefined;
  const tile = IN_REGISTERS[size ?? (variant as "registers" | "subgroup-shuffle")];
  const tiles = outputs * ceilDiv(rows, 4 * tile.down) * roundUp(ceilDiv(cols, 4 * tile.across), tile.clusterSize);
  return { kernel: REGISTERS, defines: tile, groups: ceilDiv(tiles, 8) };
}

interface RightOperand {
  readonly defines: Defines;
  readonly args: Arguments;
  readonly tensor?: Operand;
}

function run(gpu: Gpu, left: Operand, right: RightOperand, out: Operand, options: GemmOptions): void {
  const { scale = 1, adds = false, batch = 1, productsPerRight = 1, productsPerOutput = 1 } = options;
  const [inner, outputs] = [left.transposed ? left.rows : left.cols, batch / productsPerOutput];
  const { kernel, defines, groups } = plan(gpu, out, outputs);
  const general = gpu.tuning.compactKernels;
  const starts = [left, right.tensor ?? left, out].flatMap(({ offset, step = 0 }) => [offset, step]);
  const aligned = !general && [...starts, out.cols].every((each) => each % 4 === 0);
  const layout = { aligned, ragged: general || inner % 4 !== 0, leftTransposed: left.transposed ?? false };
  const sizes = { rows: out.rows, cols: out.cols, inner, outputs, productsPerOutput, productsPerRight };
  const steps = { leftStep: left.step ?? 0, rightStep: right.tensor?.step ?? 0, outStep: out.step ?? 0 };
  const args = { ...sizes, ...steps, ...right.args, scale, adds, left, out };
  gpu.run(kernel, { ...layout, ...right.defines, ...defines }, args, groups, 2 * batch * out.rows * out.cols * inner);
}

/** out = left @ right, in float32. The output must not share a buffer with an operand. */
export function gemm(gpu: Gpu, left: Operand, right: Operand, out: Operand, options: GemmOptions = {}): void {
  const defines = { source: "tensor", rightTransposed: right.transposed ?? false };
  run(gpu, left, { defines, args: { right }, tensor: right }, out, options);
}

/** Rows of a matrix that lie in one of its parts. */
export interface WeightRows {
  readonly part: MatrixPart;
  readonly vec4s: number;
  /** Counted from the top of the whole matrix. */
  readonly firstRow: number;
  /** Its DoRA gains scale the rows. */
  readonly lora?: LoraBranch | undefined;
}

/** out += left @ W, for as many of W's rows as `left` has columns. */
export function addTimesWeights(
  gpu: Gpu,
  left: Tensor,
  { part, vec4s, firstRow, lora }: WeightRows,
  out: Tensor,
): void {
  const defines = { source: "weights", scheme: part.scheme.name, gains: Boolean(lora?.adjustments) };
  const gains = { up: lora?.up ?? null, firstGain: (lora?.adjustments ?? 0) + 2 * firstRow };
  const args = { ...gains, w: part.buffer, vec4s, partRows: part.rows, firstRow: firstRow - part.firstRow };
  run(gpu, left, { defines, args }, out, { adds: true });
}

/** left @ B, for a branch's Bs from this row of its layer on. */
export function timesLoraUp(gpu: Gpu, left: Tensor, { up, rank }: LoraBranch, firstRow: number): Tensor {
  const out = gpu.empty(left.rows, rank);
  const args = { up, vec4s: rank / 4, firstRow, partRows: 0, firstGain: 0 };
  run(gpu, left, { defines: { source: "lora" }, args }, out, {});
  return out;
}
