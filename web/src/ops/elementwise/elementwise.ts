// Element by element: what follows a matmul while it is being trained, and the gradients of that.
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import clearSource from "./clear.wgsl";
import source from "./multiply.wgsl";

const MULTIPLY = { name: "multiply", source };
const CLEAR = { name: "clear", source: clearSource };
const ACTIVATIONS = ["none", "silu", "silu's derivative"] as const;

export interface Multiplication {
  readonly activation?: (typeof ACTIVATIONS)[number];
  /** Each has x's shape, or one row for all. */
  readonly by?: readonly [(Tensor | undefined)?, Tensor?];
  readonly scale?: number;
  readonly residual?: Tensor | undefined;
  /** Whether to add to the output, and not replace it. */
  readonly adds?: boolean;
}

/** out = activation(x) * by * scale + residual. If `out` has one row, it takes the sum of all rows. */
export function multiply(gpu: Gpu, x: Tensor, options: Multiplication, out: Tensor): void {
  const { activation = "none", by = [], scale = 1, residual = null, adds = false } = options;
  const [a = null, b = null] = by.map((factor) => (factor?.rows === 1 ? { ...factor, stride: 0 } : factor));
  const width = [x, a, b, residual, out].every((each) => !each || (each.offset | each.cols) % 4 === 0) ? 4 : 1;
  const present = { hasA: a !== null, hasB: b !== null, hasResidual: residual !== null };
  const sizes = { rows: x.rows, cols: x.cols, outRows: out.rows };
  const args = {
    ...sizes,
    ...present,
    activation: ACTIVATIONS.indexOf(activation),
    scale,
    adds,
    x,
    a,
    b,
    residual,
    out,
  };
  gpu.run(MULTIPLY, { width }, args, ceilDiv((out.rows * out.cols) / width, 64));
}

/** into += x * scale */
export function addTo(gpu: Gpu, into: Tensor, x: Tensor, scale = 1): void {
  multiply(gpu, x, { scale, adds: true }, into);
}

/** Fills a whole tensor with zeros. It must not be a window on another. */
export function clear(gpu: Gpu, x: Tensor): Tensor {
  const vec4s = (x.rows * x.stride) / 4;
  gpu.run(CLEAR, {}, { vec4s, out: x }, ceilDiv(vec4s, 64));
  return x;
}
