import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv } from "../gpu/tensor.ts";

/** Rows of a matrix in one buffer: the values, four to a quad, and then each row's scale and bias. */
export interface MatrixPart {
  readonly buffer: GPUBuffer;
  readonly firstRow: number;
  readonly rows: number;
}

/** A weight matrix on the GPU, [rows, cols], in as many parts as the binding limit needs. */
export interface Matrix {
  readonly kind: "i8" | "f32";
  readonly rows: number;
  readonly cols: number;
  /** Groups of four values in a row, the last padded with zeros. */
  readonly quads: number;
  readonly parts: readonly MatrixPart[];
}

export interface HostMatrix {
  readonly values: Int8Array | Float32Array;
  readonly rows: number;
  readonly cols: number;
  readonly scales?: Float32Array | undefined;
  readonly bias?: Float32Array | undefined;
}

/** `unpack4x8snorm` is the cheapest way to decode int8, and it divides by this. */
export const SNORM = 127;

const TRAILER_BYTES = 16;
const quadBytes = (kind: Matrix["kind"]): number => (kind === "i8" ? 4 : 16);

export function uploadMatrix(gpu: Gpu, host: HostMatrix): Matrix {
  const { values, rows, cols } = host;
  const kind = values instanceof Int8Array ? "i8" : "f32";
  const quads = ceilDiv(cols, 4);
  const rowBytes = quads * quadBytes(kind) + TRAILER_BYTES;
  const rowsPerPart = Math.max(1, Math.floor(gpu.tuning.matrixBytes / rowBytes));
  const parts: MatrixPart[] = [];
  for (let firstRow = 0; firstRow < rows; firstRow += rowsPerPart) {
    const count = Math.min(rowsPerPart, rows - firstRow);
    const buffer = gpu.createBuffer(count * rowBytes);
    gpu.write(buffer, 0, padRows(values.subarray(firstRow * cols, (firstRow + count) * cols), cols, quads * 4));
    parts.push({ buffer, firstRow, rows: count });
  }
  const matrix = { kind, rows, cols, quads, parts } as const;
  writeScales(gpu, matrix, host.scales, host.bias);
  return matrix;
}

export function writeScales(gpu: Gpu, matrix: Matrix, scales?: Float32Array, bias?: Float32Array): void {
  const unit = matrix.kind === "i8" ? SNORM : 1;
  for (const { buffer, firstRow, rows } of matrix.parts) {
    const trailer = new Float32Array(rows * 4);
    for (let row = 0; row < rows; row++) {
      trailer[row * 4] = (scales?.[firstRow + row] ?? 1) * unit;
      trailer[row * 4 + 1] = bias?.[firstRow + row] ?? 0;
    }
    gpu.write(buffer, rows * matrix.quads * quadBytes(matrix.kind), trailer);
  }
}

function padRows(values: Int8Array | Float32Array, cols: number, width: number): Int8Array | Float32Array {
  if (cols === width) return values;
  const rows = values.length / cols;
  const padded = values instanceof Int8Array ? new Int8Array(rows * width) : new Float32Array(rows * width);
  for (let row = 0; row < rows; row++) padded.set(values.subarray(row * cols, (row + 1) * cols), row * width);
  return padded;
}
