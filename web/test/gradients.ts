// Runs one op as a training pass does, forwards and backwards, for the Python tests to hold to PyTorch's autograd.
import { sliceCols, sliceRows } from "../src/gpu/tensor.ts";
import { crossEntropy } from "../src/ops/cross-entropy/cross-entropy.ts";
import { addTo } from "../src/ops/elementwise/elementwise.ts";
import { Parameters } from "../src/train/parameters.ts";
import { recordedOps } from "../src/train/recorded-ops.ts";
import { Recorder } from "../src/train/recorder.ts";
import { Tape } from "../src/train/tape.ts";

/** Each is given the ops, the inputs that have gradients, the other arguments, and units.ts's ways of uploading. */
const OPS = {
  linear: (ops, t, a, made) =>
    ops.linear(t.x, made.layer(), { ...t, silu: a.silu, gelu: a.gelu, scale: a.scale, norm: made.norm() }),
  swiglu: (ops, t, a, made) => ops.swiglu(t.x, made.layer(), { norm: made.norm(), gelu: a.gelu }),
  gatedConv: (ops, t, _, made) => ops.gatedConv(t.x, made.filter(), { tensor: ops.empty, continues: false }),
  project(ops, t, a, made) {
    const [first, second] = ops.project(t.x, made.layer(), [a.first, { swiglu: a.swiglu }]);
    const out = ops.empty(t.x.rows, a.first + a.swiglu);
    second({ into: sliceCols(out, a.first, a.swiglu) });
    first({ into: sliceCols(out, 0, a.first) });
    return out;
  },
  rmsNorm: (ops, t, a) => ops.rmsNorm(t.x, t.weight, a.eps, { plusOne: a.plusOne, residual: t.residual }),
  modulate: (ops, t, a, made) => ops.modulate(made.tensor(a.weight), { by: t.by, as: a.kind }),
  weightedSum: (ops, t) => ops.weightedSum([t.x, 1], [t.x, 1]),
  modulatedNorm: (ops, t, a) => ops.modulatedNorm(t.x, t, a.eps),
  layerNorm: (ops, t, a) => ops.layerNorm(t.x, t, a.eps),
  rope: (ops, t, _, made) => ops.rope(t.x, made.rotation()),
  ropeIntoCache(ops, t, a, made) {
    const [keys, values] = [0, 1].map(() => sliceRows(ops.empty(t.x.rows + 2, a.keyWidth), 2, t.x.rows));
    const [q, k, v] = a.windows.map(([first, cols]) => sliceCols(t.x, first, cols));
    const queries = ops.ropeIntoCache({ q, k, v }, made.rotation(), { keys, values });
    const out = ops.empty(t.x.rows, t.x.cols);
    ops.copy(queries, sliceCols(out, 0, queries.cols));
    for (const [i, part] of [keys, values].entries())
      ops.copy(part, sliceCols(out, queries.cols + i * a.keyWidth, a.keyWidth));
    return out;
  },
  attention: (ops, t, a) => ops.attention(t.q, t.k, t.v, a),
  jointAttention(ops, t, a, made) {
    const joint = ops.jointAttention(t.k.rows, t.k.cols, a.headDim);
    joint.add(0, t.k, made.rotation(), t.v);
    return joint.attend(t.q, made.rotation());
  },
};

/** `trained` has factors for some of a stack's layers, which are named by their places in it. */
function parametersFor(gpu, { layers = [], trained = {} }) {
  const stack = layers.map((_, i) => `${i}`);
  const named = new Map(layers.map(({ w }, i) => [`${i}`, { rows: w.shape[0], stack }]));
  return new Parameters(gpu, named, new Map(Object.entries(trained)));
}

const flattened = (factors) =>
  [...factors].flatMap(([name, { down, up }]) => [
    [`down${name}`, down],
    [`up${name}`, up],
  ]);

export async function differentiate(gpu, a, made) {
  const [recorder, parameters] = [new Recorder(), parametersFor(gpu, a)];
  const tape = new Tape(gpu);
  const inputs = Object.entries(a.inputs).map(([name, values]) => [name, made.tensor(values)]);
  tape.record(
    inputs.map(([, x]) => x),
    () => {},
  );
  const ops = recordedOps(gpu, recorder, parameters.trainedIn);
  const out = recorder.using(tape, () => OPS[a.op](ops, Object.fromEntries(inputs), a, made));
  addTo(gpu, tape.gradient(out), made.tensor(a.dy));
  // Each gradient starts from its input's values, so that an op which overwrites it shows.
  for (const [, x] of inputs) addTo(gpu, tape.gradient(x), x);
  await tape.backward();
  const found = [["out", await gpu.read(out)], ...flattened(await parameters.factors("gradients"))];
  for (const [name, x] of inputs) found.push([name, await gpu.read(tape.gradient(x))]);
  parameters.dispose();
  return found;
}

export async function entropy(gpu, a, made) {
  const [logits, losses] = [made.tensor(a.logits), gpu.empty(1, a.labels.length)];
  const labels = gpu.empty(1, a.labels.length, { type: "u32" });
  gpu.write(labels.buffer, 0, Uint32Array.from(a.labels));
  crossEntropy(gpu, logits, labels, a.weight, losses);
  return Object.entries({ losses: await gpu.read(losses), logits: await gpu.read(logits) });
}

/** A step for each of `steps`, which has the layers' gradients. */
export async function optimise(gpu, a, made) {
  const parameters = parametersFor(gpu, a);
  for (const [i, step] of a.steps.entries()) {
    parameters.clearGradients();
    for (const [j, layer] of parameters.trainedIn({ name: "0" }).entries()) {
      addTo(gpu, layer.downGradient, made.tensor(step[j].down));
      addTo(gpu, layer.upGradient, made.tensor(step[j].upTransposed));
    }
    parameters.update(i + 1, a.learningRate, await parameters.gradientNorm());
  }
  const found = flattened(await parameters.factors("values"));
  parameters.dispose();
  return found;
}
