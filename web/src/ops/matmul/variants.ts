import type { Gpu } from "../../gpu/gpu.ts";
import type { Launch } from "../../gpu/program.ts";
import { ceilDiv, roundUp } from "../../gpu/tensor.ts";
import { DECODERS } from "../../schemes/registry.ts";
import type { Scheme } from "../../schemes/scheme.ts";
import { chosenVariant, type VariantSet } from "../../tuning/tunable.ts";
import addDot from "../shared/add-dot.wgsl";
import { avoidsBarriers, planReduction, reductionKernel } from "../shared/reduction.ts";
import silu from "../shared/silu.wgsl";
import operandsSource from "./matmul.wgsl";
import registersBody from "./matmul-registers.wgsl";
import tiledBody from "./matmul-tiled.wgsl";
import vectorBody from "./matmul-vector.wgsl";

const shared = DECODERS + silu + operandsSource;
const REGISTERS = { name: "matmul-registers", op: "matmul", source: shared + registersBody };
const TILED = { name: "matmul-tiled", op: "matmul", source: addDot + shared + tiledBody };
const VECTOR = reductionKernel("matmul-vector", shared, vectorBody);

const IN_REGISTERS = {
  registers: { threads: 8, tileRows: 8, tileCols: 8, sharing: false },
  "subgroup-shuffle": { threads: 8, tileRows: 16, tileCols: 8, sharing: true },
};
const COMPACT = { threads: 8, tileRows: 2, tileCols: 1, sharing: false };
const TILES = {
  "tiles-32": { down: 8, across: 8, tileRows: 4, tileCols: 4, depth: 8 },
  "tiles-64": { down: 8, across: 16, tileRows: 8, tileCols: 4, depth: 4 },
  "tiles-128": { down: 16, across: 16, tileRows: 8, tileCols: 8, depth: 4 },
};
const MOST_VECTOR_ROWS = 2;

const FLOAT16 = "-float16";

type Float32Variant = keyof typeof IN_REGISTERS | keyof typeof TILES;
export type MatmulVariant = Float32Variant | `tiles-${64 | 128}${typeof FLOAT16}`;
export const MATMUL: VariantSet<MatmulVariant> = { name: "matmul", portable: "registers" };

/** These change whenever a measurement of the variants would have to be taken again. */
export const DEFINITIONS = { vector: VECTOR, matrix: [REGISTERS, TILED, IN_REGISTERS, TILES] };

export const isFloat16 = (variant: MatmulVariant): boolean => variant.endsWith(FLOAT16);
export const float32Twin = (variant: MatmulVariant) => variant.replace(FLOAT16, "") as Float32Variant;
export const isTiled = (variant: MatmulVariant): boolean => float32Twin(variant) in TILES;

export const usesFloat16 = (gpu: Gpu): boolean => gpu.tuning.allowFloat16 && isFloat16(chosenVariant(gpu, MATMUL));

/** Whether small products take other tiles than large ones. */
export function hasLargeTiles(gpu: Gpu): boolean {
  const variant = chosenVariant(gpu, MATMUL);
  return isTiled(variant) && variant !== "tiles-32";
}

export interface Operands {
  readonly scheme: Scheme;
  /** Whether the input's rows end part of the way through a vec4. */
  readonly ragged: boolean;
  readonly conv: boolean;
}

/** `narrow` marks an adapter's first factor, which takes one variant at any rank so that a swap compiles nothing. */
export function planMatmul(
  gpu: Gpu,
  { scheme, ragged, conv }: Operands,
  rows: number,
  cols: number,
  narrow: boolean,
): Launch {
  const operands = { scheme: scheme.name, ragged, conv };
  const variant = float32Twin(chosenVariant(gpu, MATMUL));
  if (rows <= MOST_VECTOR_ROWS) {
    const tileCols = avoidsBarriers(gpu) && !gpu.tuning.compactKernels ? 16 : 4;
    const items = rows * ceilDiv(cols, tileCols);
    return planReduction(gpu, VECTOR, { items, lanes: 32, defines: { ...operands, tileCols } });
  }
  if (variant === "registers" || variant === "subgroup-shuffle") {
    const tile = gpu.tuning.compactKernels ? COMPACT : IN_REGISTERS[variant];
    const tiles = ceilDiv(rows, tile.tileRows) * roundUp(ceilDiv(cols, tile.tileCols), tile.sharing ? 4 : 1);
    return { kernel: REGISTERS, defines: { ...operands, ...tile }, groups: ceilDiv(tiles, tile.threads) };
  }
  const tiled = (tile: (typeof TILES)["tiles-32"], float16: boolean): Launch => ({
    kernel: TILED,
    defines: { ...operands, ...tile, float16, depth: float16 ? tile.depth / 2 : tile.depth },
    groups: ceilDiv(rows, tile.down * tile.tileRows) * ceilDiv(cols, tile.across * tile.tileCols),
  });
  const chosen = tiled(TILES[variant], usesFloat16(gpu) && scheme.quantised);
  return narrow || chosen.groups < gpu.tuning.fewestTiles ? tiled(TILES["tiles-32"], false) : chosen;
}
