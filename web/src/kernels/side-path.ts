import type { Gpu } from "../gpu/gpu.ts";
import { roundUp } from "../gpu/tensor.ts";
import { type Matrix, SNORM, uploadMatrix, writeScales } from "./matrix.ts";

/** One adapter's update of one layer, as the lora-i8 format holds it. */
export interface Factors {
  readonly rank: number;
  /** A, [rank, cols] */
  readonly down: Int8Array;
  readonly downScales: Float32Array;
  /** B, [rows, rank] */
  readonly up: Int8Array;
  readonly upScales: Float32Array;
}

/** The adapters of one layer, concatenated along the rank axis. */
export interface SidePath {
  /** The As. Strength lives in their scales, so changing it rewrites a few numbers. */
  readonly down: Matrix;
  /** The Bs. A row is a run of groups, each a scale and sixteen values, so that each B keeps its own scales. */
  readonly up: GPUBuffer;
}

const GROUP = 16;
const GROUP_BYTES = 4 + GROUP;

const paddedRank = (factors: Factors): number => roundUp(factors.rank, GROUP);

/** The path has no effect until it is given strengths. */
export function uploadSidePath(gpu: Gpu, stack: readonly Factors[], rows: number, cols: number): SidePath {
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
  const buffer = gpu.createBuffer(up.byteLength);
  gpu.write(buffer, 0, up);
  return { down: uploadMatrix(gpu, { values: down, rows: rank, cols, scales: new Float32Array(rank) }), up: buffer };
}

export function setStrengths(gpu: Gpu, path: SidePath, stack: readonly Factors[], strengths: readonly number[]): void {
  const scales = new Float32Array(path.down.rows);
  let firstRank = 0;
  stack.forEach((factors, i) => {
    scales.set(
      factors.downScales.map((scale) => scale * (strengths[i] as number)),
      firstRank,
    );
    firstRank += paddedRank(factors);
  });
  writeScales(gpu, path.down, scales);
}

export function sidePathBuffers(path: SidePath): GPUBuffer[] {
  return [path.up, ...path.down.parts.map((part) => part.buffer)];
}
