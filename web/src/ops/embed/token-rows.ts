// The rows that adapters change in, or add to, an embedding or a head. The base's matrix is never touched.
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import { clear } from "../elementwise/elementwise.ts";
import { type Linear, linear } from "../matmul/linear.ts";
import source from "./scatter-logits.wgsl";

const SCATTER_LOGITS = { name: "scatter-logits", source, types: { rowIds: "u32" } } as const;

/** One adapter's rows. Strength lives in their scales. */
export interface UploadedRows {
  readonly matrix: Matrix;
  /** The token of each row, in ascending order. */
  readonly rowIds: Tensor;
}

export interface TokenRows {
  /** How many tokens the layer has with its adapters. */
  readonly vocabulary: number;
  /** Each is added to the base's rows, which are zero for a token that the base lacks. */
  readonly adapters: readonly UploadedRows[];
}

export interface TokenLayer extends Linear {
  readonly tokenRows?: TokenRows | undefined;
}

/** As `linear`, for a layer that may be a head with such rows. */
export function linearWithRows(gpu: Gpu, x: Tensor, layer: TokenLayer, options: Parameters<typeof linear>[3] = {}) {
  const { matrix, tokenRows } = layer;
  if (!tokenRows) return linear(gpu, x, layer, options);
  // The sum is taken of the finished products.
  if (options.silu || options.gelu || options.factor || options.residual || options.into) {
    throw new Error(`${layer.name} is not a plain head, so an adapter cannot change its rows.`);
  }
  const out = clear(gpu, gpu.empty(x.rows, Math.max(matrix.rows, tokenRows.vocabulary)));
  linear(gpu, x, layer, { ...options, into: sliceCols(out, 0, matrix.rows) });
  for (const { matrix, rowIds } of tokenRows.adapters) {
    gpu.scope(() => {
      const args = { rows: x.rows, cols: matrix.rows, x: linear(gpu, x, { matrix }, options), rowIds, out };
      gpu.run(SCATTER_LOGITS, {}, args, ceilDiv(x.rows * matrix.rows, 64));
    });
  }
  return sliceCols(out, 0, tokenRows.vocabulary);
}
