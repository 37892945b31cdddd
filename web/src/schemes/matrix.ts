import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv, runs } from "../gpu/tensor.ts";
import type { Scheme } from "./scheme.ts";

/** Rows of a matrix in one buffer: the scheme's planes, then each row's scale and bias. */
export interface MatrixPart {
  readonly buffer: GPUBuffer;
  readonly firstRow: number;
  readonly rows: number;
}

/** A weight matrix on the GPU, [rows, cols], in as many parts as the binding limit needs. */
export interface Matrix {
  readonly scheme: Scheme;
  readonly rows: number;
  readonly cols: number;
  /** Groups of four values in a row, the last padded with zeros. */
  readonly vec4s: number;
  readonly parts: readonly MatrixPart[];
}

export interface HostMatrix {
  readonly scheme: Scheme;
  /** One array for each of the scheme's planes, with no padding. */
  readonly planes: readonly ArrayBufferView[];
  readonly rows: number;
  readonly cols: number;
  readonly scales?: Float32Array | undefined;
  readonly bias?: Float32Array | undefined;
}

/** A row's scale and bias take a whole vec4. */
const TRAILER_BYTES = 16;

const bytesInPlanes = ({ planes }: Scheme, vec4s: number): number =>
  planes.reduce((sum, plane) => sum + plane.rowBytes(vec4s), 0);

export function uploadMatrix(gpu: Gpu, host: HostMatrix): Matrix {
  const { scheme, rows, cols } = host;
  const vec4s = ceilDiv(cols, 4);
  const bytesPerRow = bytesInPlanes(scheme, vec4s) + TRAILER_BYTES;
  const parts = runs(rows, (gpu.tuning.partBytes - 16) / bytesPerRow).map(({ first, count }) => {
    const buffer = gpu.createBuffer(count * bytesPerRow);
    let offset = 0;
    for (const [i, plane] of scheme.planes.entries()) {
      const padded = paddedRows(host.planes[i] as ArrayBufferView, rows, first, count, plane.rowBytes(vec4s));
      gpu.write(buffer, offset, padded);
      offset += padded.length;
    }
    return { buffer, firstRow: first, rows: count };
  });
  const matrix = { scheme, rows, cols, vec4s, parts };
  writeScales(gpu, matrix, host.scales, host.bias);
  return matrix;
}

export function writeScales(gpu: Gpu, matrix: Matrix, scales?: Float32Array, bias?: Float32Array): void {
  const { scheme, vec4s } = matrix;
  for (const { buffer, firstRow, rows } of matrix.parts) {
    const trailer = new Float32Array(rows * 4);
    for (let row = 0; row < rows; row++) {
      trailer[row * 4] = (scales?.[firstRow + row] ?? 1) * scheme.scaleFactor;
      trailer[row * 4 + 1] = bias?.[firstRow + row] ?? 0;
    }
    gpu.write(buffer, rows * bytesInPlanes(scheme, vec4s), trailer);
  }
}

/** `count` of an array's rows, each of `width` bytes. */
function paddedRows(values: ArrayBufferView, rows: number, first: number, count: number, width: number): Uint8Array {
  const own = values.byteLength / rows;
  const bytes = new Uint8Array(values.buffer, values.byteOffset + first * own, count * own);
  if (own === width) return bytes;
  const padded = new Uint8Array(count * width);
  for (let row = 0; row < count; row++) padded.set(bytes.subarray(row * own, (row + 1) * own), row * width);
  return padded;
}
