import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { INT8 } from "../../schemes/int8.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import type { Scheme } from "../../schemes/scheme.ts";
import { type RmsNorm, rmsNorm } from "../norm/norm.ts";
import { quantiseToFloat16, quantiseToInt8 } from "../quantise/quantise.ts";
import type { LoraBranch } from "../shared/lora-branch.ts";
import { avoidsBarriers } from "../shared/reduction.ts";
import { type Epilogue, matmul, type Product } from "./matmul.ts";
import { boundedInputType, planMatmul, takesVectorKernel } from "./variants.ts";

/** A linear layer with the adapters that are on it now. */
export interface Linear {
  /** As adapters call it, or the first layer of its stack. A layer that takes no adapters has none. */
  readonly name?: string;
  readonly matrix: Matrix;
  readonly lora?: LoraBranch | undefined;
}

export interface Prologue {
  /** Is applied to the input first. */
  readonly norm?: RmsNorm | undefined;
}

/** A range of a layer's outputs, computed when it is called. */
export type Projection = (epilogue?: Epilogue) => Tensor;

/** A width, or that of a SwiGLU, which takes twice as many of the layer's outputs. */
export type Width = number | { readonly swiglu: number };

/** All that the products of one layer and one input share. */
function prepare(gpu: Gpu, given: Tensor, layer: Linear, prologue: Prologue): Omit<Product, "firstRow" | "rows"> {
  const { matrix, lora } = layer;
  // A GPU saves a dispatch. A software driver would pay more for the loads that this adds.
  const norm = takesVectorKernel(given.rows) && !avoidsBarriers(gpu) ? prologue.norm : undefined;
  const apart = norm ? undefined : prologue.norm;
  const x = apart
    ? rmsNorm(gpu, given, apart.weight, apart.eps, { ...apart, type: boundedInputType(gpu, given.rows) })
    : given;

  const plan = (scheme: Scheme, lines: number, firstFactor: boolean) =>
    planMatmul(gpu, { scheme, input: x, rows: x.rows, lines, firstFactor, normed: norm !== undefined });
  const inTiles = takesVectorKernel(x.rows) ? [] : matrix.parts;
  const precisions = inTiles.map(({ scheme, rows }) => plan(scheme, rows, false).precision);
  let narrowed: Tensor | undefined;
  if (precisions.includes("int8")) narrowed = quantiseToInt8(gpu, x);
  else if (precisions.includes("float16") && x.type !== "f16") narrowed = quantiseToFloat16(gpu, x);

  // So that turning an adapter on compiles nothing. Its first factor takes the small tiles, and so may a section.
  const schemes = matrix.parts.map(({ scheme }) => scheme).filter(({ quantised }) => quantised && !lora);
  for (const scheme of new Set(schemes.length ? [INT8, ...schemes] : [])) {
    const { kernel, defines } = plan(scheme, 1, true);
    gpu.compiled(kernel, defines);
  }
  const projected =
    lora && matmul(gpu, { x, norm, matrix: lora.down, firstRow: 0, rows: lora.down.rows, firstFactor: true });
  return { x, narrowed, norm, matrix, lora, projected };
}

/** Cuts a fused layer's output into pieces of these widths. They share one `x @ A.T`. given: [tokens, inputs] */
export function project<const Widths extends readonly Width[]>(
  gpu: Gpu,
  given: Tensor,
  layer: Linear,
  widths: Widths,
  prologue: Prologue = {},
): { [I in keyof Widths]: Projection } {
  const { x, narrowed, norm, matrix, lora, projected } = prepare(gpu, given, layer, prologue);
  let next = 0;
  return widths.map((width) => {
    const gated = typeof width !== "number";
    const product = {
      x,
      narrowed,
      norm,
      matrix,
      lora,
      projected,
      firstRow: next,
      rows: gated ? 2 * width.swiglu : width,
      gated,
    };
    next += product.rows;
    return (epilogue?: Epilogue) => matmul(gpu, product, epilogue);
  }) as { [I in keyof Widths]: Projection };
}

export function linear(gpu: Gpu, x: Tensor, layer: Linear, options: Prologue & Epilogue = {}): Tensor {
  const into = options.into ?? gpu.empty(x.rows, layer.matrix.rows);
  // Decoding comes here for every matrix, and a spread with a new key is slow in Node 20.
  const epilogue = Object.assign({}, options, { into });
  gpu.scope(() => void project(gpu, x, layer, [layer.matrix.rows], options)[0](epilogue));
  return into;
}

/** silu(gate) * up, or the same with a GELU, where the layer's outputs are the gate's and then the up projection's. */
export function swiglu(gpu: Gpu, x: Tensor, layer: Linear, options: Prologue & Pick<Epilogue, "gelu"> = {}): Tensor {
  return gpu.scope(() => project(gpu, x, layer, [{ swiglu: layer.matrix.rows / 2 }], options)[0](options));
}
