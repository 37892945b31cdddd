// Fits the subgroup-matrix kernel to the shapes that a device lists.
import type { Capabilities, MatrixShape } from "../../gpu/capabilities.ts";

/** Subgroups, and the workgroup's tile. */
export const SUBGROUP_TILES = {
  "subgroup-matrix-64": { down: 2, across: 2, groupRows: 64, groupCols: 64 },
  "subgroup-matrix-128": { down: 4, across: 2, groupRows: 128, groupCols: 128 },
};
export type SubgroupTile = keyof typeof SUBGROUP_TILES;

const MAX_THREADS = 256;

/** The largest shape that sums in float32, and whose fragments fill the tiles. A staged line is 64 bytes. */
function shapeFor({ matrixShapes }: Capabilities, element: "f16" | "f32"): MatrixShape | undefined {
  const fits = ({ M, N, K }: MatrixShape) =>
    16 % M === 0 && 16 % N === 0 && K % 8 === 0 && (element === "f16" ? 32 : 16) % K === 0;
  return matrixShapes
    .filter((shape) => shape.componentType === element && shape.resultComponentType === "f32" && fits(shape))
    .sort((a, b) => b.M * b.N * b.K - a.M * a.N * a.K)[0];
}

/** The kernel's defines, unless the device cannot run it. */
export function fitToDevice(capabilities: Capabilities, name: SubgroupTile, element: "f16" | "f32") {
  const [tile, shape, { widestSubgroup }] = [SUBGROUP_TILES[name], shapeFor(capabilities, element), capabilities];
  if (!shape || !capabilities.largeWorkgroupMemory || tile.down * tile.across * widestSubgroup > MAX_THREADS)
    return undefined;
  if (element === "f16" && !capabilities.float16) return undefined;
  return { ...tile, element, widestSubgroup, M: shape.M, N: shape.N, K: shape.K };
}
