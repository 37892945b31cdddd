export const ELEMENT_BYTES = { f32: 4, f16: 2, u32: 4 } as const;
export type ElementType = keyof typeof ELEMENT_BYTES;

/** A matrix on the GPU, or a window on one. `offset` and `stride` count elements. */
export interface Tensor {
  readonly type: ElementType;
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly stride: number;
  readonly rows: number;
  readonly cols: number;
}

/** Rows that may be too many for one buffer, from the first to the last. */
export interface SplitTensor {
  readonly parts: readonly Tensor[];
}

export const isTensor = (value: unknown): value is Tensor =>
  typeof value === "object" && value !== null && "stride" in value;

export const partsOf = (value: unknown): readonly Tensor[] =>
  isTensor(value) ? [value] : ((value as SplitTensor | undefined)?.parts ?? []);

export const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
export const ceilDiv = (value: number, divisor: number): number => Math.ceil(value / divisor);
export const roundUp = (value: number, multiple: number): number => ceilDiv(value, multiple) * multiple;

export const rowBytes = (cols: number, type: ElementType = "f32"): number => roundUp(cols, 4) * ELEMENT_BYTES[type];

/** Cuts `total` into runs of about one length, none over `most` unless that is less than one. */
export function runs(total: number, most: number): { first: number; count: number }[] {
  const each = ceilDiv(total, ceilDiv(total, Math.max(1, Math.floor(Math.min(most, total)))));
  const cut = [];
  for (let first = 0; first < total; first += each) cut.push({ first, count: Math.min(each, total - first) });
  return cut;
}

export function sliceRows(x: Tensor, first: number, rows: number): Tensor {
  return { ...x, offset: x.offset + first * x.stride, rows };
}

export function sliceCols(x: Tensor, first: number, cols: number): Tensor {
  return { ...x, offset: x.offset + first, cols };
}

type Repeated<T, N extends number, Found extends T[] = []> = Found["length"] extends N
  ? Found
  : Repeated<T, N, [T, ...Found]>;

/** `count` windows of equal width, left to right. */
export function chunkCols<N extends number>(x: Tensor, count: N): Repeated<Tensor, N> {
  const cols = x.cols / count;
  return Array.from({ length: count }, (_, i) => sliceCols(x, i * cols, cols)) as Repeated<Tensor, N>;
}

/** Copies rows of `width` elements from one spacing to another. */
export function restride(data: Float32Array, rows: number, width: number, from: number, to: number): Float32Array {
  if (from === to) return data;
  const spaced = new Float32Array(rows * to);
  for (let row = 0; row < rows; row++) spaced.set(data.subarray(row * from, row * from + width), row * to);
  return spaced;
}
