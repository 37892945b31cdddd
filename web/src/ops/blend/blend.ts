import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import stored from "../shared/stored.wgsl";
import source from "./blend.wgsl";

const BLEND = { name: "blend", source: source + stored };

/** a * aWeight + b * bWeight */
export function blend(
  gpu: Gpu,
  [a, aWeight]: readonly [Tensor, number],
  [b, bWeight]: readonly [Tensor, number],
  out: Tensor = gpu.empty(a.rows, a.cols),
): Tensor {
  gpu.run(
    BLEND,
    { outType: out.type },
    { rows: a.rows, cols: a.cols, a, aWeight, b, bWeight, out },
    ceilDiv(a.rows * a.cols, 64),
  );
  return out;
}

export function copy(gpu: Gpu, x: Tensor, into: Tensor): Tensor {
  return blend(gpu, [x, 1], [x, 0], into);
}
