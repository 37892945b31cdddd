import type { Precision } from "../../api.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import { sliceCols, type Tensor } from "../../gpu/tensor.ts";
import type { Matrix, MatrixPart } from "../../schemes/matrix.ts";
import type { RmsNorm } from "../norm/norm.ts";
import { quantiseToFloat16 } from "../quantise/quantise.ts";
import type { LoraBranch } from "../shared/lora-branch.ts";
import { type Plan, planMatmul, takesVectorKernel, vectorTileCols } from "./variants.ts";

/** What happens to a product before it is stored: activation(product) * factor * scale + residual. */
export interface Epilogue {
  readonly silu?: boolean;
  /** The exact form, or the one with tanh. It is compiled in, so that only the models that have it pay for its length. */
  readonly gelu?: boolean | "tanh" | undefined;
  /** The output's shape, or one row for all. */
  readonly factor?: Tensor;
  readonly scale?: number | undefined;
  readonly residual?: Tensor | undefined;
  /** Where to write. It must not share a buffer with anything that is read. */
  readonly into?: Tensor | undefined;
}

export interface Product {
  readonly x: Tensor;
  /** x in the precision of the large tiles, if that is not its own. */
  readonly narrowed?: Tensor | undefined;
  /** Is applied to x first. Only the matrix-vector kernel can do that. */
  readonly norm?: RmsNorm | undefined;
  readonly matrix: Matrix;
  /** The range of the matrix's rows to use. */
  readonly firstRow: number;
  readonly rows: number;
  /** Makes it a SwiGLU: the SiLU of the first half's results, or an epilogue's GELU, times the second half's. */
  readonly gated?: boolean;
  readonly lora?: LoraBranch | undefined;
  /** `x @ A.T`, where there is a LoRA branch. */
  readonly projected?: Tensor | undefined;
  readonly conv?: Convolving | undefined;
  /** Whether the matrix is an adapter's first factor. */
  readonly firstFactor?: boolean;
}

/** Makes a product some lines of a 3 x 3 convolution. */
export interface Convolving {
  readonly window: Window;
  readonly precision: Precision;
  /** A kernel that is for convolutions alone, in place of the matmul's. */
  readonly plan?: ((outputs: number) => Plan) | undefined;
}

interface Window {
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

/** Rows of the matrix that one dispatch multiplies by. */
interface Piece {
  readonly part: MatrixPart;
  readonly first: number;
  readonly lines: number;
}

const NO_SECTION = 2 ** 32 - 1;
const MAX_SECTIONS = 3;

/** A dispatch reads one buffer of weights. Unless it is of the matrix-vector kernel, it also stays in one section. */
function piecesOf(gpu: Gpu, { x, matrix, firstRow, rows, lora, gated }: Product): Piece[] {
  const starts = lora?.starts ?? [];
  const pieces: Piece[] = [];
  for (const part of matrix.parts) {
    const [from, to] = [Math.max(part.firstRow, firstRow), Math.min(part.firstRow + part.rows, firstRow + rows)];
    const within = starts.filter((start) => from < start && start < to);
    const betweenTiles = (start: number) =>
      gated ? start - from === rows / 2 : (start - from) % vectorTileCols(gpu) === 0;
    const together = takesVectorKernel(x.rows) && within.length < MAX_SECTIONS && within.every(betweenTiles);
    let first = from;
    for (const end of together ? [to] : [...within, to]) {
      if (first < end) pieces.push({ part, first, lines: end - first });
      first = end;
    }
  }
  return pieces;
}

export function matmul(gpu: Gpu, product: Product, epilogue: Epilogue = {}): Tensor {
  const { x, matrix, conv, gated } = product;
  if (!conv && x.cols !== matrix.cols) {
    throw new Error(`A matrix with ${matrix.cols} inputs was given ${x.cols}: the weights do not fit their settings.`);
  }
  const outputs = gated ? product.rows / 2 : product.rows;
  const into = epilogue.into ?? gpu.empty(conv?.window.pixels ?? x.rows, outputs);
  const pieces = piecesOf(gpu, product);
  gpu.scope(() => {
    if (!gated || pieces.length === 1) for (const piece of pieces) dispatch(gpu, product, piece, epilogue, into);
    else {
      const half = { ...product, gated: false, rows: outputs };
      const factor = matmul(gpu, half, { silu: !epilogue.gelu, gelu: epilogue.gelu });
      matmul(gpu, { ...half, firstRow: half.firstRow + outputs }, { factor, into });
    }
  });
  return into;
}

function dispatch(gpu: Gpu, product: Product, { part, first, lines }: Piece, epilogue: Epilogue, out: Tensor): void {
  const { x, matrix, lora, conv, norm, gated = false, firstFactor } = product;
  const cols = gated ? lines / 2 : lines;
  const shape = {
    scheme: part.scheme,
    input: x,
    rows: out.rows,
    lines,
    firstFactor,
    normed: !!norm,
    conv: conv?.precision,
  };
  const plan = conv?.plan?.(cols) ?? planMatmul(gpu, shape);
  const input = plan.precision === "float32" ? x : (product.narrowed ?? x);
  const window = (tensor?: Tensor) => (tensor ? sliceCols(tensor, first - product.firstRow, cols) : null);
  const factor = epilogue.factor?.rows === 1 ? { ...epilogue.factor, stride: 0 } : epilogue.factor;

  const { starts = [0], rank = 0 } = lora ?? {};
  const section = starts.findLastIndex((start) => start <= first);
  const laterSection = (later: number) => Math.min((starts[section + later] ?? Infinity) - first, NO_SECTION);
  const projected = product.projected ? sliceCols(product.projected, section * rank, rank) : null;
  const args = {
    rows: out.rows,
    cols,
    x: input,
    scaledRows: input !== x,
    inner: x.cols,
    norm: norm?.weight ?? null,
    eps: norm?.eps ?? 0,
    normBase: norm?.plusOne ?? false,
    w: part.buffer,
    weightBytes: (part.buffer.size * lines) / part.rows,
    vec4s: matrix.vec4s,
    partRows: part.rows,
    firstRow: first - part.firstRow,
    projected: projected && plan.narrowsLora ? quantiseToFloat16(gpu, projected) : projected,
    up: lora?.up ?? null,
    loraVec4s: rank / 4,
    firstLoraRow: first,
    secondSection: laterSection(1),
    thirdSection: laterSection(2),
    adjustments: lora?.adjustments ?? 0,
    silu: epilogue.silu ?? (gated && !epilogue.gelu),
    outputScale: epilogue.scale ?? 1,
    gated,
    hasFactor: factor !== undefined,
    factor: window(factor),
    hasResidual: epilogue.residual !== undefined,
    residual: window(epilogue.residual),
    out: window(out),
  };
  const defines = epilogue.gelu ? { ...plan.defines, gelu: epilogue.gelu } : plan.defines;
  const work = 2 * out.rows * lines * (matrix.cols + rank);
  gpu.run(plan.kernel, defines, conv ? { ...args, ...conv.window } : args, plan.groups, work);
}
