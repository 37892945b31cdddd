import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import type { LoraBranch } from "../shared/lora-branch.ts";
import { type Epilogue, matmul, prepareForAdapters } from "./matmul.ts";

/** A linear layer with the adapters that are on it now. */
export interface Linear {
  readonly matrix: Matrix;
  readonly lora?: LoraBranch | undefined;
}

/** A range of a layer's outputs, computed when it is called. */
export type Projection = (epilogue?: Epilogue) => Tensor;

/** Cuts a fused layer's output into pieces of these widths. They share one `x @ A.T`. x: [tokens, inputs] */
export function project<const Widths extends readonly number[]>(
  gpu: Gpu,
  x: Tensor,
  { matrix, lora: branch }: Linear,
  widths: Widths,
): { [I in keyof Widths]: Projection } {
  if (!branch && matrix.scheme.quantised) prepareForAdapters(gpu, x);
  const lora = branch && {
    ...branch,
    projected: matmul(gpu, { x, matrix: branch.down, firstRow: 0, rows: branch.down.rows, narrow: true }),
  };
  let next = 0;
  return widths.map((rows) => {
    const product = { x, matrix, firstRow: next, rows, lora };
    next += rows;
    return (epilogue?: Epilogue) => matmul(gpu, product, epilogue);
  }) as { [I in keyof Widths]: Projection };
}

export function linear(gpu: Gpu, x: Tensor, layer: Linear, epilogue?: Epilogue): Tensor {
  const [whole] = project(gpu, x, layer, [layer.matrix.rows]);
  return whole(epilogue);
}
