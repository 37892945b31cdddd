import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv, runs } from "../gpu/tensor.ts";
import type { Scheme } from "./scheme.ts";

/** Rows of a matrix in one buffer: the scheme's planes, then each row's scale and bias. */
export interface MatrixPart {
  readonly scheme: Scheme;
  readonly buffer: GPUBuffer;
  readonly firstRow: number;
  readonly rows: number;
}

/** A weight matrix on the GPU, [rows, cols], in as many parts as the binding limit needs. */
export interface Matrix {
  readonly rows: number;
  readonly cols: number;
  /** Groups of four values in a row, the last padded with zeros. */
  readonly vec4s: number;
  readonly parts: readonly MatrixPart[];
  /** Where it is only some rows of an embedding: the token of each, and how many rows the whole has. */
  readonly excerpt?: { readonly ids: readonly number[]; readonly of: number };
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

/** Several matrices with the same inputs become one, each below the last. Those of one scheme share their buffers. */
export function uploadMatrix(gpu: Gpu, ...hosts: HostMatrix[]): Matrix {
  const { scheme, cols } = hosts[0] as HostMatrix;
  const vec4s = ceilDiv(cols, 4);
  let rows = 0;
  const placed = hosts.map((host) => {
    rows += host.rows;
    return { ...host, firstRow: rows - host.rows };
  });
  const groups = hosts.every((host) => host.scheme === scheme) ? [placed] : placed.map((host) => [host]);
  const matrix = { rows, cols, vec4s, parts: groups.flatMap((group) => uploadParts(gpu, group, vec4s)) };
  const [scales, bias] = [new Float32Array(rows).fill(1), new Float32Array(rows)];
  for (const host of placed) {
    scales.set(host.scales ?? [], host.firstRow);
    bias.set(host.bias ?? [], host.firstRow);
  }
  writeScales(gpu, matrix, scales, bias);
  return matrix;
}

type Placed = HostMatrix & { readonly firstRow: number };

function uploadParts(gpu: Gpu, hosts: readonly Placed[], vec4s: number): MatrixPart[] {
  const { scheme, firstRow: top } = hosts[0] as Placed;
  const bytesPerRow = bytesInPlanes(scheme, vec4s) + TRAILER_BYTES;
  const rows = hosts.reduce((sum, host) => sum + host.rows, 0);
  return runs(rows, (gpu.tuning.partBytes - 16) / bytesPerRow).map(({ first, count }) => {
    const part = { scheme, buffer: gpu.createBuffer(count * bytesPerRow), firstRow: top + first, rows: count };
    let offset = 0;
    for (const [i, plane] of scheme.planes.entries()) {
      for (const host of hosts) {
        const from = Math.max(part.firstRow - host.firstRow, 0);
        const taken = Math.min(part.firstRow + count - host.firstRow, host.rows) - from;
        if (taken <= 0) continue;
        const padded = paddedRows(host.planes[i] as ArrayBufferView, host.rows, from, taken, plane.rowBytes(vec4s));
        gpu.write(part.buffer, offset, padded);
        offset += padded.length;
      }
    }
    return part;
  });
}

export function writeScales(gpu: Gpu, { parts, vec4s }: Matrix, scales: Float32Array, bias?: Float32Array): void {
  for (const { scheme, buffer, firstRow, rows } of parts) {
    const trailer = new Float32Array(rows * 4);
    for (let row = 0; row < rows; row++) {
      trailer[row * 4] = (scales[firstRow + row] as number) * scheme.scaleFactor;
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
