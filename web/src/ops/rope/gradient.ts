import type { Gpu } from "../../gpu/gpu.ts";
import type { Tensor } from "../../gpu/tensor.ts";
import { reductionKernel, runReduction } from "../shared/reduction.ts";
import pairsSource from "./pairs.wgsl";
import { argumentsFor, headDimOf, type Rotation } from "./rope.ts";
import source from "./rope-gradient.wgsl";

const ROPE_GRADIENT = reductionKernel("rope-gradient", source, pairsSource);

/** Adds to the gradient of x. */
export function ropeGradient(gpu: Gpu, x: Tensor, rotation: Rotation, dy: Tensor, dx: Tensor): void {
  const reduction = { items: (x.rows * x.cols) / headDimOf(rotation), lanes: 16 };
  runReduction(gpu, ROPE_GRADIENT, reduction, { ...argumentsFor(x, rotation, dy), dy, dx });
}
