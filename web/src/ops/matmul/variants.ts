import type { Precision } from "../../api.ts";
import type { Capabilities } from "../../gpu/capabilities.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Launch } from "../../gpu/program.ts";
import { ceilDiv, type ElementType, roundUp } from "../../gpu/tensor.ts";
import { DECODERS } from "../../schemes/registry.ts";
import type { Scheme } from "../../schemes/scheme.ts";
import { precisionOf, withoutPrecision } from "../../tuning/precision.ts";
import { chosenVariant, type VariantSet } from "../../tuning/tunable.ts";
import addDot from "../shared/add-dot.wgsl";
import gelu from "../shared/gelu.wgsl";
import { avoidsBarriers, planReduction, reductionKernel } from "../shared/reduction.ts";
import silu from "../shared/silu.wgsl";
import operandsSource from "./matmul.wgsl";
import registersBody from "./matmul-registers.wgsl";
import slotsSource from "./matmul-slots.wgsl";
import subgroupMatrixBody from "./matmul-subgroup-matrix.wgsl";
import tiledBody from "./matmul-tiled.wgsl";
import vectorBody from "./matmul-vector.wgsl";
import { fitToDevice, SUBGROUP_TILES, type SubgroupTile } from "./subgroup-matrices.ts";

/** Declares the operands and the epilogue. */
export const OPERANDS = DECODERS + silu + gelu + operandsSource;
const REGISTERS = { name: "matmul-registers", op: "matmul", source: OPERANDS + registersBody };
const TILED = { name: "matmul-tiled", op: "matmul", source: addDot + OPERANDS + slotsSource + tiledBody };
const SUBGROUP_MATRIX = { name: "matmul-subgroup-matrix", op: "matmul", source: OPERANDS + subgroupMatrixBody };
const VECTOR = reductionKernel("matmul-vector", addDot, OPERANDS, vectorBody);

const IN_REGISTERS = {
  registers: { threads: 8, clusterSize: 8, tileRows: 16, tileCols: 4, sharing: false },
  "subgroup-shuffle": { threads: 8, clusterSize: 4, tileRows: 16, tileCols: 8, sharing: true },
};
/** Loads are most of what a software driver compiles, and each of these has four. */
const COMPACT = {
  registers: { ...IN_REGISTERS.registers, tileRows: 2, tileCols: 2 },
  "subgroup-shuffle": { ...IN_REGISTERS["subgroup-shuffle"], tileRows: 8, tileCols: 2 },
};
const TILES = {
  "tiles-32": { down: 8, across: 8, tileRows: 4, tileCols: 4, depth: 8 },
  "tiles-64": { down: 8, across: 16, tileRows: 8, tileCols: 4, depth: 4 },
  "tiles-128": { down: 16, across: 16, tileRows: 8, tileCols: 8, depth: 4 },
};
/** A slot of float16 or int8 takes twice the memory. */
const NARROW_DEPTH = 2;
const MAX_VECTOR_ROWS = 2;

type Size = 64 | 128;
export type MatmulVariant =
  | keyof typeof IN_REGISTERS
  | keyof typeof TILES
  | `tiles-${Size}-${"float16" | "int8"}`
  | SubgroupTile
  | `${SubgroupTile}-float16`;

/** A device that has subgroup matrices of float16 may have none of float32. */
const float32Twin = (variant: MatmulVariant): MatmulVariant =>
  precisionOf(variant) === "float32"
    ? variant
    : (withoutPrecision(variant).replace("subgroup-matrix", "tiles") as MatmulVariant);

export const MATMUL: VariantSet<MatmulVariant> = { name: "matmul", portable: "registers", float32Twin };

/** These change whenever a measurement of the variants would have to be taken again. */
export const DEFINITIONS = {
  vector: VECTOR,
  matrix: [REGISTERS, TILED, SUBGROUP_MATRIX, IN_REGISTERS, TILES, SUBGROUP_TILES],
};

/** Each precision comes after the wider ones, and so has to be clearly faster than they are. */
export function matmulCandidates(capabilities: Capabilities): MatmulVariant[] {
  const sizes: Size[] = capabilities.largeWorkgroupMemory ? [64, 128] : [64];
  const onMatrices = (element: "f16" | "f32") =>
    (Object.keys(SUBGROUP_TILES) as SubgroupTile[]).filter((name) => fitToDevice(capabilities, name, element));
  return [
    ...(capabilities.subgroups ? ["subgroup-shuffle" as const] : []),
    "registers",
    ...(Object.keys(TILES) as (keyof typeof TILES)[]),
    ...onMatrices("f32"),
    ...(capabilities.float16 ? sizes.map((size) => `tiles-${size}-float16` as const) : []),
    ...onMatrices("f16").map((name) => `${name}-float16` as const),
    ...sizes.map((size) => `tiles-${size}-int8` as const),
  ];
}

const chosen = (gpu: Gpu) => chosenVariant(gpu, MATMUL);

export const usesWorkgroupMemory = (variant: MatmulVariant): boolean => !(variant in IN_REGISTERS);
export const takesVectorKernel = (rows: number): boolean => rows <= MAX_VECTOR_ROWS;
/** The rows of weights that one reduction of the matrix-vector kernel walks along. */
export const vectorTileCols = (gpu: Gpu): number => (avoidsBarriers(gpu) && !gpu.tuning.compactKernels ? 16 : 4);

/** Whether small products take other tiles than large ones. */
export const hasLargeTiles = (gpu: Gpu): boolean => usesWorkgroupMemory(chosen(gpu)) && chosen(gpu) !== "tiles-32";

/** The best type for a matmul's input whose values are bounded, as a norm's are. */
export const boundedInputType = (gpu: Gpu, rows: number): ElementType =>
  !takesVectorKernel(rows) && precisionOf(chosen(gpu)) === "float16" ? "f16" : "f32";

export interface Shape {
  readonly scheme: Scheme;
  readonly input: { readonly type: ElementType; readonly cols: number };
  readonly rows: number;
  /** Of weights. */
  readonly lines: number;
  /** Whether the matrix is an adapter's first factor, which takes one variant at any rank so that a swap compiles nothing. */
  readonly firstFactor?: boolean | undefined;
  /** Whether the matrix-vector kernel is to normalise the input. */
  readonly normed?: boolean;
  /** Makes it a convolution, in this precision. */
  readonly conv?: Precision | undefined;
}

export interface Plan extends Launch {
  /** What the kernel multiplies in. A float32 input has to be narrowed for the others. */
  readonly precision: Precision;
  /** Whether `x @ A.T` has to be narrowed too. */
  readonly narrowsLora?: boolean;
}

/** Decoding calls this hundreds of times a token, and spreading an object is slow, so the fields are written out. */
function planVector(gpu: Gpu, { scheme, input, rows, lines, normed = false }: Shape): Plan {
  const [tileCols, wide] = [vectorTileCols(gpu), !avoidsBarriers(gpu)];
  const ragged = input.cols % (wide || scheme.groupVec4s ? 16 : 4) !== 0;
  const { kernel, defines, groups } = planReduction(gpu, VECTOR, {
    items: rows * ceilDiv(lines, tileCols),
    lanes: 32,
    defines: { scheme: scheme.name, xType: input.type, ragged, vector: true, wide, tileCols, normed },
  });
  return { kernel, defines, groups, precision: "float32" };
}

export function planMatmul(gpu: Gpu, shape: Shape): Plan {
  const { scheme, input, rows, lines, conv } = shape;
  if (takesVectorKernel(rows) && !conv) return planVector(gpu, shape);
  // Masking the end of a row costs little where inputs are staged, so those kernels always do, and are compiled once.
  const operands = { scheme: scheme.name, xType: input.type, ragged: true, conv: conv !== undefined };
  const mayNarrow = conv ? conv === precisionOf(chosen(gpu)) : scheme.quantised;
  const variant = mayNarrow ? chosen(gpu) : float32Twin(chosen(gpu));
  if (variant === "registers" || variant === "subgroup-shuffle") {
    const tile = (gpu.tuning.compactKernels ? COMPACT : IN_REGISTERS)[variant];
    const tiles = ceilDiv(rows, tile.tileRows) * roundUp(ceilDiv(lines, tile.tileCols), tile.clusterSize);
    const groups = ceilDiv(tiles, tile.threads);
    return {
      kernel: REGISTERS,
      defines: { ...operands, ...tile, ragged: input.cols % 4 !== 0 },
      groups,
      precision: "float32",
    };
  }

  function planTiles(variant: MatmulVariant): Plan {
    const [name, precision] = [withoutPrecision(variant), precisionOf(variant)];
    const narrowed = { float32: {}, float16: { xType: "f16" }, int8: { xType: "u32" } }[precision];
    const groupsOf = (groupRows: number, groupCols: number) => ceilDiv(rows, groupRows) * ceilDiv(lines, groupCols);
    if (name in TILES) {
      const tile = TILES[name as keyof typeof TILES];
      const format = precision === "float32" ? {} : { wide: true, depth: NARROW_DEPTH };
      const defines = { ...operands, ...narrowed, ...tile, ...format, format: precision };
      return {
        kernel: TILED,
        defines,
        groups: groupsOf(tile.down * tile.tileRows, tile.across * tile.tileCols),
        precision,
      };
    }
    const element = precision === "float16" ? "f16" : "f32";
    const fitted = fitToDevice(gpu.tuning.capabilities, name as SubgroupTile, element);
    if (!fitted) throw new Error(`This device cannot run the ${variant} matmul.`);
    const defines = { ...operands, ...narrowed, ...fitted, wide: true, projectedType: element };
    const groups = groupsOf(fitted.groupRows, fitted.groupCols);
    return { kernel: SUBGROUP_MATRIX, defines, groups, precision, narrowsLora: element === "f16" };
  }

  const large = planTiles(variant);
  // With no more rows than the smallest tiles have, most of a larger one would be padding.
  const worthwhileTiles = rows > TILES["tiles-32"].down * TILES["tiles-32"].tileRows ? large.groups : 0;
  return shape.firstFactor || worthwhileTiles < gpu.tuning.fewestTiles ? planTiles("tiles-32") : large;
}
