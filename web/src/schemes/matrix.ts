import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv, roundUp, runs } from "../gpu/tensor.ts";

/** Rows of a matrix in one buffer: the values, four to a vec4, then int4's groups, then each row's scale and bias. */
export interface MatrixPart {
  readonly buffer: GPUBuffer;
  readonly firstRow: number;
  readonly rows: number;
}

/** A weight matrix on the GPU, [rows, cols], in as many parts as the binding limit needs. */
export interface Matrix {
  readonly kind: "i8" | "u4" | "f32";
  readonly rows: number;
  readonly cols: number;
  /** Groups of four values in a row, the last padded with zeros. */
  readonly vec4s: number;
  readonly parts: readonly MatrixPart[];
}

type Values = Int8Array | Float32Array;

export interface HostMatrix {
  readonly values: Values;
  /** Makes the values int4, two to a byte. It holds each group's spread and centre. */
  readonly groups?: Int8Array | undefined;
  readonly rows: number;
  readonly cols: number;
  readonly scales?: Float32Array | undefined;
  readonly bias?: Float32Array | undefined;
}

/** `unpack4x8snorm` is the cheapest way to decode int8, and it divides by this. */
export const SNORM = 127;

const TRAILER_BYTES = 16;
const GROUP_VEC4S = 8;

function bytesInRow(kind: Matrix["kind"], vec4s: number): { values: number; groups: number } {
  if (kind !== "u4") return { values: vec4s * (kind === "i8" ? 4 : 16), groups: 0 };
  const groups = ceilDiv(vec4s, GROUP_VEC4S);
  return { values: groups * GROUP_VEC4S * 2, groups: roundUp(groups, 2) * 2 };
}

export function uploadMatrix(gpu: Gpu, host: HostMatrix): Matrix {
  const { values, groups, rows, cols } = host;
  const kind = groups ? "u4" : values instanceof Int8Array ? "i8" : "f32";
  const vec4s = ceilDiv(cols, 4);
  const row = bytesInRow(kind, vec4s);
  const whole = row.values + row.groups + TRAILER_BYTES;
  const parts = runs(rows, (gpu.tuning.partBytes - 16) / whole).map(({ first, count }) => {
    const buffer = gpu.createBuffer(count * whole);
    gpu.write(buffer, 0, paddedRows(values, rows, first, count, row.values));
    if (groups) gpu.write(buffer, count * row.values, paddedRows(groups, rows, first, count, row.groups));
    return { buffer, firstRow: first, rows: count };
  });
  const matrix = { kind, rows, cols, vec4s, parts } as const;
  writeScales(gpu, matrix, host.scales, host.bias);
  return matrix;
}

export function writeScales(gpu: Gpu, matrix: Matrix, scales?: Float32Array, bias?: Float32Array): void {
  const unit = matrix.kind === "f32" ? 1 : SNORM;
  const { values, groups } = bytesInRow(matrix.kind, matrix.vec4s);
  for (const { buffer, firstRow, rows } of matrix.parts) {
    const trailer = new Float32Array(rows * 4);
    for (let row = 0; row < rows; row++) {
      trailer[row * 4] = (scales?.[firstRow + row] ?? 1) * unit;
      trailer[row * 4 + 1] = bias?.[firstRow + row] ?? 0;
    }
    gpu.write(buffer, rows * (values + groups), trailer);
  }
}

/** `count` of an array's rows, each of `width` bytes. */
function paddedRows(values: Values, rows: number, first: number, count: number, width: number): Uint8Array {
  const own = values.byteLength / rows;
  const bytes = new Uint8Array(values.buffer, values.byteOffset + first * own, count * own);
  if (own === width) return bytes;
  const padded = new Uint8Array(count * width);
  for (let row = 0; row < count; row++) padded.set(bytes.subarray(row * own, (row + 1) * own), row * width);
  return padded;
}
