import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import { argumentsFor, type Rotation } from "./rope.ts";
import source from "./rope-gradient.wgsl";

const ROPE_GRADIENT = reductionKernel("rope-gradient", source);

/** Adds to the gradient of x. */
export function ropeGradient(gpu: Gpu, x: Tensor, rotation: Rotation, dy: Tensor, dx: Tensor): void {
  const reduction = { items: (x.rows * x.cols) / rotation.angles.cols, lanes: 16 };
  runReduction(gpu, ROPE_GRADIENT, reduction, { ...argumentsFor(x, rotation, dy), dy, dx });
}
