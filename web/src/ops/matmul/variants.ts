import type { Gpu } from "../../gpu/gpu.ts";
import type { Launch } from "../../gpu/program.ts";
import { ceilDiv, roundUp } from "../../gpu/tensor.ts";
import type { Kernels } from "../../gpu/tuning.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import weights from "../../schemes/matrix.wgsl";
import addDot from "../shared/add-dot.wgsl";
import { planReduction, reductionKernel } from "../shared/reduction.ts";
import silu from "../shared/silu.wgsl";
import shared from "./matmul.wgsl";
import registersBody from "./matmul-registers.wgsl";
import tiledBody from "./matmul-tiled.wgsl";
import vectorBody from "./matmul-vector.wgsl";

const operands = weights + silu + shared;
const REGISTERS = { name: "matmul-registers", source: operands + registersBody };
const TILED = { name: "matmul-tiled", source: addDot + operands + tiledBody };
const VECTOR = reductionKernel("matmul-vector", operands, vectorBody);

const IN_REGISTERS = {
  registers: { threads: 8, tileRows: 8, tileCols: 8, sharing: false },
  "subgroup-shuffle": { threads: 8, tileRows: 16, tileCols: 8, sharing: true },
};
const TILES = {
  "tiles-32": { down: 8, across: 8, tileRows: 4, tileCols: 4, depth: 8 },
  "tiles-64": { down: 8, across: 16, tileRows: 8, tileCols: 4, depth: 4 },
  "tiles-128": { down: 16, across: 16, tileRows: 8, tileCols: 8, depth: 4 },
};
const MOST_VECTOR_ROWS = 2;

/** Changes whenever a measurement of these variants would have to be taken again. */
export const DEFINITION = JSON.stringify([REGISTERS, TILED, VECTOR, IN_REGISTERS, TILES]);

/** Whether small products take other tiles than large ones. */
export const hasLargeTiles = ({ matmul }: Kernels): boolean => matmul in TILES && matmul !== "tiles-32";

export type Operands = { readonly kind: Matrix["kind"]; readonly ragged: boolean; readonly conv: boolean };

/** `narrow` marks an adapter's first factor, which takes one variant at any rank so that a swap compiles nothing. */
export function planMatmul(gpu: Gpu, operands: Operands, rows: number, cols: number, narrow: boolean): Launch {
  const { kernels, fewestTiles } = gpu.tuning;
  if (rows <= MOST_VECTOR_ROWS) {
    const tileCols = kernels.teams === "single-thread" ? 16 : 4;
    const items = rows * ceilDiv(cols, tileCols);
    return planReduction(gpu, VECTOR, { items, lanes: 32, variant: { ...operands, tileCols } });
  }
  if (kernels.matmul === "registers" || kernels.matmul === "subgroup-shuffle") {
    const tile = IN_REGISTERS[kernels.matmul];
    const tiles = ceilDiv(rows, tile.tileRows) * roundUp(ceilDiv(cols, tile.tileCols), tile.sharing ? 4 : 1);
    return { kernel: REGISTERS, variant: { ...operands, ...tile }, groups: ceilDiv(tiles, tile.threads) };
  }
  const tiled = (tile: (typeof TILES)["tiles-32"], float16: boolean): Launch => ({
    kernel: TILED,
    variant: { ...operands, ...tile, float16, depth: float16 ? tile.depth / 2 : tile.depth },
    groups: ceilDiv(rows, tile.down * tile.tileRows) * ceilDiv(cols, tile.across * tile.tileCols),
  });
  const chosen = tiled(TILES[kernels.matmul], kernels.float16 && operands.kind !== "f32");
  return narrow || chosen.groups < fewestTiles ? tiled(TILES["tiles-32"], false) : chosen;
}
