import type { Gpu } from "../../gpu/gpu.ts";
import { sliceRows, type Tensor } from "../../gpu/tensor.ts";
import source from "./sum-of-squares.wgsl";

const SUM_OF_SQUARES = { name: "sum-of-squares", source };
const PARTIAL_SUMS = 4096;

/** The sum of the squares of all their elements. It waits for the GPU. */
export function sumOfSquares(gpu: Gpu, tensors: readonly Tensor[]): Promise<number> {
  return gpu.scopeAsync(async () => {
    const partials = gpu.empty(tensors.length, PARTIAL_SUMS);
    for (const [i, x] of tensors.entries()) {
      const args = { count: x.rows * x.cols, cols: x.cols, sums: PARTIAL_SUMS, x, out: sliceRows(partials, i, 1) };
      gpu.run(SUM_OF_SQUARES, {}, args, PARTIAL_SUMS / 64);
    }
    return (await gpu.read(partials)).reduce((sum, partial) => sum + partial, 0);
  });
}
