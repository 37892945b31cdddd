// Element by element: what follows a matmul while it is being trained, and the gradients of that.
import type { Gpu } from "../../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import clearSource from "./clear.wgsl";
import source from "./multiply.wgsl";

const MULTIPLY = { name: "multiply", source };
const CLEAR = { name: "clear", source: clearSource };
/** Each is x * sigmoid(linear * x + cubic * x ** 3). */
const ACTIVATIONS = { silu: { linear: 1, cubic: 0 }, tanhGelu: { linear: 1.5957691216, cubic: 0.0713548163 } };

export interface Multiplication {
  readonly activation?: keyof typeof ACTIVATIONS | undefined;
  /** Takes the activation's derivative in its place. */
  readonly derivative?: boolean;
  /** Each has x's shape, or one row for all. */
  readonly by?: readonly [(Tensor | undefined)?, Tensor?];
  readonly scale?: number | undefined;
  readonly residual?: Tensor | undefined;
  /** Whether to add to the output, and not replace it. */
  readonly adds?: boolean;
}

/** out = activation(x) * by * scale + residual. If `out` has one row, it takes the sum of all rows. */
export function multiply(gpu: Gpu, x: Tensor, options: Multiplication, out: Tensor): void {
  const { activation, derivative = false, by = [], scale = 1, residual = null, adds = false } = options;
  const [a = null, b = null] = by.map((factor) => (factor?.rows === 1 ? { ...factor, stride: 0 } : factor));
  const width = [x, a, b, residual, out].every((each) => !each || (each.offset | each.cols) % 4 === 0) ? 4 : 1;
  const present = { hasA: a !== null, hasB: b !== null, hasResidual: residual !== null };
  const steps = { hasActivation: activation !== undefined, derivative, sumsRows: out.rows < x.rows, adds };
  const sizes = { rows: x.rows, cols: x.cols, outRows: out.rows };
  const args = { ...sizes, ...ACTIVATIONS[activation ?? "silu"], scale, x, a, b, residual, out };
  gpu.run(MULTIPLY, { width, ...present, ...steps }, args, ceilDiv((out.rows * out.cols) / width, 64));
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
