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

/** The active adapters of one layer. Layers whose matrices are stacked share a branch, with a section for each. */
export interface Section {
  readonly rows: number;
  readonly adapters: readonly Factors[];
}

/** The adapters of each section, concatenated along the rank axis. */
export interface LoraBranch {
  /** The As, `rank` rows a section. Strength lives in their scales, so changing it rewrites a few numbers. */
  readonly down: Matrix;
  /** The Bs. A row is a run of groups, each a scale and sixteen values, so that each B keeps its own scales. */
  readonly up: GPUBuffer;
  /** Of each section, padded to whole groups and to the largest. */
  readonly rank: number;
  /** The row of the layer at which each section begins. */
  readonly starts: readonly number[];
  /** The word of `up` from which each row has a gain and a bias. 0 where no adapter has either. */
  readonly adjustments: number;
}

const GROUP = 16;
const GROUP_BYTES = 4 + GROUP;

/** Where each item begins if they are laid end to end, and then where the last one ends. */
function startsOf(sizes: readonly number[]): number[] {
  let sum = 0;
  return [0, ...sizes].map((size) => {
    sum += size;
    return sum;
  });
}

const firstRanks = ({ adapters }: Section): number[] => startsOf(adapters.map(({ rank }) => roundUp(rank, GROUP)));

/** Lays an adapter's B out in groups, from the byte `first` on. A view for each group would take longer than its bytes. */
function writeGroups(
  { rank, up, upScales }: Factors,
  rows: number,
  bytes: Int8Array,
  first: number,
  rowBytes: number,
): void {
  const floats = new Float32Array(bytes.buffer);
  for (let row = 0, from = 0; row < rows; row++) {
    for (let r = 0, at = first + row * rowBytes; r < rank; r += GROUP, at += GROUP_BYTES) {
      floats[at / 4] = (upScales[row] as number) * SNORM;
      const count = Math.min(GROUP, rank - r);
      for (let i = 0; i < count; i++) bytes[at + 4 + i] = up[from++] as number;
    }
  }
}

/** The branch has no effect until it is given strengths. */
export function uploadLoraBranch(gpu: Gpu, sections: readonly Section[], cols: number): LoraBranch {
  const rank = Math.max(...sections.flatMap(firstRanks));
  const starts = startsOf(sections.map(({ rows }) => rows));
  const rows = starts.pop() as number;
  const rowBytes = (rank / GROUP) * GROUP_BYTES;
  const downRows = sections.length * rank;
  const down = new Int8Array(downRows * cols);
  const up = new Int8Array(rows * rowBytes);
  for (const [index, section] of sections.entries()) {
    for (const [i, factors] of section.adapters.entries()) {
      const firstRank = firstRanks(section)[i] as number;
      down.set(factors.down, (index * rank + firstRank) * cols);
      const firstByte = (starts[index] as number) * rowBytes + (firstRank / GROUP) * GROUP_BYTES;
      writeGroups(factors, section.rows, up, firstByte, rowBytes);
    }
  }
  const adjusted = sections.some(({ adapters }) => adapters.some(({ gain, bias }) => gain || bias));
  const buffer = gpu.createBuffer(up.byteLength + (adjusted ? rows * 8 : 0));
  gpu.write(buffer, 0, up);
  return {
    down: uploadMatrix(gpu, { scheme: INT8, planes: [down], rows: downRows, cols, scales: new Float32Array(downRows) }),
    up: buffer,
    rank,
    starts,
    adjustments: adjusted ? up.byteLength / 4 : 0,
  };
}

/** `strengths` has a list for each section, with one for each of its adapters. */
export function setStrengths(
  gpu: Gpu,
  branch: LoraBranch,
  sections: readonly Section[],
  strengths: readonly (readonly Strength[])[],
): void {
  const scales = new Float32Array(branch.down.rows);
  for (const [index, section] of sections.entries()) {
    const strengthOf = (adapter: number, block: number) => {
      const strength = strengths[index]?.[adapter] as Strength;
      return typeof strength === "number" ? strength : (strength[block] as number);
    };
    for (const [i, factors] of section.adapters.entries()) {
      const blockOf = (rank: number) => factors.blockEnds?.findIndex((end) => rank < end) ?? 0;
      scales.set(
        factors.downScales.map((scale, rank) => scale * strengthOf(i, blockOf(rank))),
        index * branch.rank + (firstRanks(section)[i] as number),
      );
    }
    if (!branch.adjustments) continue;
    const adjustments = new Float32Array(2 * section.rows).map((_, at) =>
      section.adapters.reduce(
        (sum, { gain, bias }, i) => sum + ((at % 2 ? bias : gain)?.[at >> 1] ?? 0) * strengthOf(i, 0),
        0,
      ),
    );
    gpu.write(branch.up, (branch.adjustments + 2 * (branch.starts[index] as number)) * 4, adjustments);
  }
  writeScales(gpu, branch.down, scales);
}
