import type { Gpu } from "../../gpu/gpu.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import { INT8 } from "../../schemes/int8.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import { planMatmul } from "./variants.ts";

/** What happens to a product before it is stored: silu(product) * factor + residual. */
export interface Epilogue {
  readonly silu?: boolean;
  /** The output's shape, or one row for all. */
  readonly factor?: Tensor;
  readonly residual?: Tensor | undefined;
  /** Where to write. It must not share a buffer with anything that is read. */
  readonly into?: Tensor;
}

export interface Product {
  readonly x: Tensor;
  readonly matrix: Matrix;
  /** The range of the matrix's rows to use. */
  readonly firstRow: number;
  readonly rows: number;
  /** `x @ A.T`, and the Bs that take it the rest of the way. */
  readonly lora?: { readonly projected: Tensor; readonly up: GPUBuffer; readonly adjustments: number } | undefined;
  readonly conv?: Window | undefined;
  /** Whether the matrix is an adapter's first factor. */
  readonly narrow?: boolean;
}

/** Makes a product some lines of a 3 x 3 convolution. */
export interface Window {
  /** Of the whole input, after any upsampling. */
  readonly width: number;
  readonly height: number;
  readonly upsample: boolean;
  readonly downsample: boolean;
  /** The output's. */
  readonly firstLine: number;
  readonly pixels: number;
  /** The input's line at which x begins. */
  readonly firstSource: number;
}

export function matmul(gpu: Gpu, product: Product, epilogue: Epilogue = {}): Tensor {
  const { x, matrix, lora, conv } = product;
  if (!conv && x.cols !== matrix.cols) {
    throw new Error(`A matrix with ${matrix.cols} inputs was given ${x.cols}: the weights do not fit their settings.`);
  }
  const rows = conv?.pixels ?? x.rows;
  const out = epilogue.into ?? gpu.empty(rows, product.rows);
  const factor = epilogue.factor?.rows === 1 ? { ...epilogue.factor, stride: 0 } : epilogue.factor;
  const operands = { scheme: matrix.scheme, ragged: x.cols % 4 !== 0, conv: conv !== undefined };
  for (const part of matrix.parts) {
    const first = Math.max(part.firstRow, product.firstRow);
    const cols = Math.min(part.firstRow + part.rows, product.firstRow + product.rows) - first;
    if (cols <= 0) continue;
    const window = (tensor?: Tensor) => (tensor ? sliceCols(tensor, first - product.firstRow, cols) : null);
    const { kernel, defines, groups } = planMatmul(gpu, operands, rows, cols, product.narrow ?? false);
    gpu.run(
      kernel,
      defines,
      {
        ...conv,
        rows,
        cols,
        x,
        inner: x.cols,
        w: part.buffer,
        vec4s: matrix.vec4s,
        partRows: part.rows,
        firstRow: first - part.firstRow,
        projected: lora?.projected ?? null,
        up: lora?.up ?? null,
        loraVec4s: (lora?.projected.cols ?? 0) / 4,
        firstLoraRow: first,
        adjustments: lora?.adjustments ?? 0,
        silu: epilogue.silu ?? false,
        hasFactor: factor !== undefined,
        factor: window(factor),
        hasResidual: epilogue.residual !== undefined,
        residual: window(epilogue.residual),
        out: window(out),
      },
      groups,
      2 * rows * cols * (matrix.cols + (lora?.projected.cols ?? 0)),
    );
  }
  return out;
}

/** Compiles what an adapter's first factor would need for this input. */
export function prepareForAdapters(gpu: Gpu, x: Tensor): void {
  const { kernel, defines } = planMatmul(gpu, { scheme: INT8, ragged: x.cols % 4 !== 0, conv: false }, x.rows, 1, true);
  gpu.compiled(kernel, defines);
}
