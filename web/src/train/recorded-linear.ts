// Linear layers in a training pass. What inference fuses around a matmul is taken apart, since the backward pass needs
// the values in between, and the trained factors add their own product.
import type { Gpu } from "../gpu/gpu.ts";
import { sliceCols, type Tensor } from "../gpu/tensor.ts";
import { addTo, multiply } from "../ops/elementwise/elementwise.ts";
import { gemm, transposed } from "../ops/gemm/gemm.ts";
import { linearGradient, type Outputs, outputsWithin } from "../ops/matmul/gradient.ts";
import { type Linear, type Projection, project, type Width } from "../ops/matmul/linear.ts";
import type { Epilogue } from "../ops/matmul/matmul.ts";
import type { TrainedLayer } from "./parameters.ts";
import { lacksGradient, type Recorder } from "./recorder.ts";

/** A trained layer, with `x @ A.T`. */
type Branch = TrainedLayer & { readonly projected: Tensor };

function projectDown(gpu: Gpu, recorder: Recorder, x: Tensor, layer: TrainedLayer): Branch {
  const projected = gpu.empty(x.rows, layer.down.rows);
  gemm(gpu, x, transposed(layer.down), projected);
  recorder.reachedFactors = true;
  recorder.recordAlways([projected], (tape) => {
    const [dProjected, dx] = [tape.gradient(projected), tape.gradientIfFollowed(x)];
    gemm(gpu, transposed(dProjected), x, layer.downGradient, { adds: true });
    if (dx) gemm(gpu, dProjected, layer.down, dx, { adds: true });
  });
  return { ...layer, projected };
}

/** Adds the branch's share of these outputs to them. */
function projectUp(gpu: Gpu, recorder: Recorder, branch: Branch, outputs: Outputs): void {
  const own = outputsWithin(outputs, branch.firstRow, branch.up.cols);
  if (!own) return;
  const { projected } = branch;
  const columnsOf = (factor: Tensor) => sliceCols(factor, own.firstRow - branch.firstRow, own.values.cols);
  const adding = { scale: branch.scale, adds: true };
  recorder.defer(() => gemm(gpu, projected, columnsOf(branch.up), own.values, adding));
  recorder.recordAlways([own.values], (tape) => {
    const dy = tape.gradient(own.values);
    gemm(gpu, transposed(projected), dy, columnsOf(branch.upGradient), adding);
    gemm(gpu, dy, transposed(columnsOf(branch.up)), tape.gradient(projected), adding);
  });
}

/** out = activation(x) * factor * scale + residual */
function finish(gpu: Gpu, recorder: Recorder, x: Tensor, epilogue: Epilogue, out: Tensor): void {
  const { silu, gelu, factor, scale, residual } = epilogue;
  const activation = gelu ? "tanhGelu" : silu ? "silu" : undefined;
  recorder.defer(() => multiply(gpu, x, { activation, by: [factor], scale, residual }, out));
  // The backward pass reads x in these cases.
  if (activation || recorder.tape?.follows(factor)) recorder.flushDeferred();
  recorder.record([x, factor, residual], [out], (tape) => {
    const dy = tape.gradient(out);
    const [dx, dFactor, dResidual] = [x, factor, residual].map((each) => tape.gradientIfFollowed(each));
    const adding = { scale, adds: true };
    if (dx && activation) multiply(gpu, x, { activation, derivative: true, by: [factor, dy], ...adding }, dx);
    else if (dx) multiply(gpu, dy, { by: [factor], ...adding }, dx);
    if (dFactor) multiply(gpu, x, { activation, by: [dy], ...adding }, dFactor);
    if (dResidual) addTo(gpu, dResidual, dy);
  });
}

/** As `project`. `trained` are those of the layer's stack that are being trained. */
export function recordedProjections(
  gpu: Gpu,
  recorder: Recorder,
  x: Tensor,
  layer: Linear & { readonly trained: readonly TrainedLayer[] },
  widths: readonly Width[],
): Projection[] {
  // A SwiGLU's halves are apart, since a forward pass plans its buffers for one of them.
  const halves = widths.map((width) => (typeof width === "number" ? [width] : [width.swiglu, width.swiglu]));
  const sizes = halves.flat();
  const frozen = project(gpu, x, layer, sizes);
  const branches = layer.trained.map((trained) => projectDown(gpu, recorder, x, trained));

  function multiplyInto(piece: number, values = gpu.empty(x.rows, sizes[piece] as number), residual?: Tensor): Tensor {
    const firstRow = sizes.slice(0, piece).reduce((sum, size) => sum + size, 0);
    recorder.defer(() => frozen[piece]?.({ into: values, residual }));
    recorder.record([x, residual], [values], (tape) => {
      const [dy, dx, dResidual] = [
        tape.gradient(values),
        tape.gradientIfFollowed(x),
        tape.gradientIfFollowed(residual),
      ];
      if (dx) linearGradient(gpu, layer, { values: dy, firstRow }, dx);
      if (dResidual) addTo(gpu, dResidual, dy);
    });
    for (const branch of branches) projectUp(gpu, recorder, branch, { values, firstRow });
    return values;
  }

  return halves.map(([width = 0, second], i) => (epilogue = {}) => {
    const { silu, gelu, factor, scale } = epilogue;
    if (gelu === true) throw lacksGradient("the exact GELU");
    recorder.flushDeferred();
    const [piece, out] = [halves.slice(0, i).flat().length, epilogue.into ?? gpu.empty(x.rows, width)];
    if (second)
      finish(gpu, recorder, multiplyInto(piece), { ...epilogue, silu: true, factor: multiplyInto(piece + 1) }, out);
    else if (silu || gelu || factor || scale !== undefined) finish(gpu, recorder, multiplyInto(piece), epilogue, out);
    else multiplyInto(piece, out, epilogue.residual);
    return out;
  });
}
