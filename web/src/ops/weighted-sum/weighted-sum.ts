import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import { CAST_OUTPUT } from "../shared/cast-output.ts";
import source from "./weighted-sum.wgsl";

const WEIGHTED_SUM = { name: "weighted-sum", source: source + CAST_OUTPUT };

/** a * aWeight + b * bWeight */
export function weightedSum(
  gpu: Gpu,
  [a, aWeight]: readonly [Tensor, number],
  [b, bWeight]: readonly [Tensor, number],
  out: Tensor = gpu.empty(a.rows, a.cols),
): Tensor {
  gpu.run(
    WEIGHTED_SUM,
    { outType: out.type },
    { rows: a.rows, cols: a.cols, a, aWeight, b, bWeight, out },
    ceilDiv(a.rows * a.cols, 64),
  );
  return out;
}

export function copy(gpu: Gpu, x: Tensor, into: Tensor): Tensor {
  return weightedSum(gpu, [x, 1], [x, 0], into);
}
