import type { Arguments } from "../gpu/commands.ts";
import type { Gpu } from "../gpu/gpu.ts";
import type { Variant } from "../gpu/program.ts";
import { ceilDiv, sliceCols, type Tensor } from "../gpu/tensor.ts";
import addDot from "./add-dot.wgsl";
import shared from "./matmul.wgsl";
import registersBody from "./matmul-registers.wgsl";
import tiledBody from "./matmul-tiled.wgsl";
import vectorBody from "./matmul-vector.wgsl";
import type { Matrix } from "./matrix.ts";
import weights from "./matrix.wgsl";
import silu from "./silu.wgsl";
import { runTeams, teamKernel } from "./team.ts";

const operands = weights + silu + shared;
const REGISTERS = { name: "matmul-registers", source: operands + registersBody };
const TILED = { name: "matmul-tiled", source: addDot + operands + tiledBody };
const VECTOR = teamKernel("matmul-vector", operands, vectorBody);

const REGISTER_TILE = { threads: 4, tileRows: 8, tileCols: 16 };
const VECTOR_TEAM = { lanes: 32, tileCols: 4 };
const LARGE_TILE = { down: 16, across: 16, tileRows: 8, tileCols: 8, depth: 4 };
const SMALL_TILE = { down: 8, across: 8, tileRows: 4, tileCols: 4, depth: 8 };
/** With fewer large tiles than this, much of a GPU would stand idle. */
const FEWEST_LARGE_TILES = 64;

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
  readonly side?: { readonly low: Tensor; readonly up: GPUBuffer; readonly adjustments: number } | undefined;
  readonly conv?: Window | undefined;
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
  const { x, matrix, side, conv } = product;
  if (!conv && x.cols !== matrix.cols) {
    throw new Error(`A matrix with ${matrix.cols} inputs was given ${x.cols}: the weights do not fit their settings.`);
  }
  const rows = conv?.pixels ?? x.rows;
  const out = epilogue.into ?? gpu.empty(rows, product.rows);
  const factor = epilogue.factor?.rows === 1 ? { ...epilogue.factor, stride: 0 } : epilogue.factor;
  const variant = { kind: matrix.kind, ragged: x.cols % 4 !== 0, conv: conv !== undefined };
  for (const part of matrix.parts) {
    const first = Math.max(part.firstRow, product.firstRow);
    const cols = Math.min(part.firstRow + part.rows, product.firstRow + product.rows) - first;
    if (cols <= 0) continue;
    const window = (tensor?: Tensor) => (tensor ? sliceCols(tensor, first - product.firstRow, cols) : null);
    launch(
      gpu,
      variant,
      { rows, cols, inner: matrix.cols + (side?.low.cols ?? 0) },
      {
        ...conv,
        rows,
        cols,
        x,
        inner: x.cols,
        w: part.buffer,
        quads: matrix.quads,
        partRows: part.rows,
        firstRow: first - part.firstRow,
        low: side?.low ?? null,
        up: side?.up ?? null,
        sideQuads: (side?.low.cols ?? 0) / 4,
        firstSideRow: first,
        adjustments: side?.adjustments ?? 0,
        silu: epilogue.silu ?? false,
        hasFactor: factor !== undefined,
        factor: window(factor),
        hasResidual: epilogue.residual !== undefined,
        residual: window(epilogue.residual),
        out: window(out),
      },
    );
  }
  return out;
}

function launch(gpu: Gpu, variant: Variant, sizes: Record<"rows" | "cols" | "inner", number>, args: Arguments): void {
  const { rows, cols } = sizes;
  const work = 2 * rows * cols * sizes.inner;
  if (rows <= 2) {
    const { lanes, tileCols } = VECTOR_TEAM;
    runTeams(
      gpu,
      VECTOR,
      { tasks: rows * ceilDiv(cols, tileCols), lanes, variant: { ...variant, tileCols }, work },
      args,
    );
  } else if (gpu.tuning.kernels === "software") {
    const tile = REGISTER_TILE;
    const tiles = ceilDiv(rows, tile.tileRows) * ceilDiv(cols, tile.tileCols);
    gpu.run(REGISTERS, { ...variant, ...tile }, args, ceilDiv(tiles, tile.threads), work);
  } else {
    const groups = (tile: typeof LARGE_TILE) =>
      ceilDiv(rows, tile.down * tile.tileRows) * ceilDiv(cols, tile.across * tile.tileCols);
    const tile = groups(LARGE_TILE) >= FEWEST_LARGE_TILES ? LARGE_TILE : SMALL_TILE;
    gpu.run(TILED, { ...variant, ...tile }, args, groups(tile), work);
  }
}
