import type { Strength } from "../../api.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import { roundUp } from "../../gpu/tensor.ts";
import { INT8 } from "../../schemes/int8.ts";
import { type Matrix, uploadMatrix, writeScales } from "../../schemes/matrix.ts";
import { SNORM } from "../../schemes/scheme.ts";

/** One adapter's update of one layer, as the lora-i8 format holds it. */
export interface Factors {
  readonly rank: number;
  /** A, [rank, cols] */
  readonly down: Int8Array;
  readonly downScales: Float32Array;
  /** B, [rows, rank] */
  readonly up: Int8Array;
  readonly upScales: Float32Array;
  /** DoRA's: each row of the base's weight grows by this share of itself. */
  readonly gain?: Float32Array | undefined;
  readonly bias?: Float32Array | undefined;
  /** Where each rank block ends, if there are several. */
  readonly blockEnds?: readonly number[] | undefined;
}

/** The adapters of one layer, concatenated along the rank axis. */
export interface LoraBranch {
  /** The As. Strength lives in their scales, so changing it rewrites a few numbers. */
  readonly down: Matrix;
  /** The Bs. A row is a run of groups, each a scale and sixteen values, so that each B keeps its own scales. */
  readonly up: GPUBuffer;
  /** The word of `up` from which each row has a gain and a bias. 0 where no adapter has either. */
  readonly adjustments: number;
}

const GROUP = 16;
const GROUP_BYTES = 4 + GROUP;

const paddedRank = (factors: Factors): number => roundUp(factors.rank, GROUP);

/** The branch has no effect until it is given strengths. */
export function uploadLoraBranch(gpu: Gpu, stack: readonly Factors[], rows: number, cols: number): LoraBranch {
  const rank = stack.reduce((sum, factors) => sum + paddedRank(factors), 0);
  const rowBytes = (rank / GROUP) * GROUP_BYTES;
  const down = new Int8Array(rank * cols);
  const up = new Int8Array(rows * rowBytes);
  const upScales = new Float32Array(up.buffer);
  let firstRank = 0;
  for (const factors of stack) {
    down.set(factors.down, firstRank * cols);
    for (let row = 0; row < rows; row++) {
      const values = factors.up.subarray(row * factors.rank, (row + 1) * factors.rank);
      for (let r = 0; r < factors.rank; r += GROUP) {
        const at = row * rowBytes + ((firstRank + r) / GROUP) * GROUP_BYTES;
        upScales[at / 4] = (factors.upScales[row] as number) * SNORM;
        up.set(values.subarray(r, r + GROUP), at + 4);
      }
    }
    firstRank += paddedRank(factors);
  }
  const adjusted = stack.some(({ gain, bias }) => gain || bias);
  const buffer = gpu.createBuffer(up.byteLength + (adjusted ? rows * 8 : 0));
  gpu.write(buffer, 0, up);
  return {
    down: uploadMatrix(gpu, { scheme: INT8, planes: [down], rows: rank, cols, scales: new Float32Array(rank) }),
    up: buffer,
    adjustments: adjusted ? up.byteLength / 4 : 0,
  };
}

export function setStrengths(
  gpu: Gpu,
  branch: LoraBranch,
  stack: readonly Factors[],
  strengths: readonly Strength[],
): void {
  const strengthOf = (adapter: number, block: number) => {
    const strength = strengths[adapter] as Strength;
    return typeof strength === "number" ? strength : (strength[block] as number);
  };
  const scales = new Float32Array(branch.down.rows);
  let firstRank = 0;
  stack.forEach((factors, i) => {
    const blockOf = (rank: number) => factors.blockEnds?.findIndex((end) => rank < end) ?? 0;
    scales.set(
      factors.downScales.map((scale, rank) => scale * strengthOf(i, blockOf(rank))),
      firstRank,
    );
    firstRank += paddedRank(factors);
  });
  writeScales(gpu, branch.down, scales);
  if (!branch.adjustments) return;
  const adjustments = new Float32Array(2 * (stack[0] as Factors).upScales.length).map((_, at) =>
    stack.reduce((sum, { gain, bias }, i) => sum + ((at % 2 ? bias : gain)?.[at >> 1] ?? 0) * strengthOf(i, 0), 0),
  );
  gpu.write(branch.up, branch.adjustments * 4, adjustments);
}
