// The ops of a training pass. Each launches the same kernels as in inference, and notes its gradient on the tape.
import type { Gpu } from "../gpu/gpu.ts";
import { partsOf, type Tensor } from "../gpu/tensor.ts";
import { attentionGradient } from "../ops/attention/gradient.ts";
import { jointAttention } from "../ops/attention/joint-attention.ts";
import { gatedConvGradient } from "../ops/causal-conv/gradient.ts";
import { addTo } from "../ops/elementwise/elementwise.ts";
import { modulateGradient } from "../ops/modulate/modulate.ts";
import { normGradient } from "../ops/norm/gradient.ts";
import { type Affine, normalise, rmsAffine } from "../ops/norm/norm.ts";
import { type Linear, type Ops, opsOn } from "../ops/ops.ts";
import { ropeGradient } from "../ops/rope/gradient.ts";
import type { TrainedLayer } from "./parameters.ts";
import { recordedProjections } from "./recorded-linear.ts";
import { lacksGradient, type Recorder } from "./recorder.ts";

type AnyOp = (...operands: unknown[]) => unknown;

export function recordedOps(gpu: Gpu, recorder: Recorder, trainedIn: (layer: Linear) => readonly TrainedLayer[]): Ops {
  const plain = opsOn(gpu);
  const isUsual = (layer: Linear) => !recorder.tape && trainedIn(layer).length === 0;

  function recordedNorm(x: Tensor, by: Affine, eps: number, residual?: Tensor): Tensor {
    const out = normalise(gpu, x, by, eps, { residual });
    const inputs = { x, scale: by.scale, shift: by.shift ?? undefined, residual };
    recorder.record(Object.values(inputs), [out], (tape) =>
      normGradient(gpu, { x, by, eps }, tape.gradient(out), tape.gradientsIfFollowed(inputs)),
    );
    return out;
  }

  const differentiable: Partial<Ops> = {
    project(x, layer, widths, { norm } = {}) {
      const normed = norm ? ops.rmsNorm(x, norm.weight, norm.eps, norm) : x;
      const pieces = isUsual(layer)
        ? plain.project(normed, layer, widths)
        : recordedProjections(gpu, recorder, normed, { ...layer, trained: trainedIn(layer) }, widths);
      return pieces as never;
    },
    linear: (x, layer, options) => ops.scope(() => ops.project(x, layer, [layer.matrix.rows], options)[0](options)),
    swiglu: (x, layer, options) =>
      ops.scope(() => ops.project(x, layer, [{ swiglu: layer.matrix.rows / 2 }], options)[0](options)),

    rmsNorm: (x, weight, eps, options) => recordedNorm(x, rmsAffine(weight, options), eps, options?.residual),
    layerNorm: (x, by, eps) => recordedNorm(x, { ...by, scaleBase: 0 }, eps),
    modulatedNorm: (x, { scale, shift }, eps) => recordedNorm(x, { scale, shift, scaleBase: 1 }, eps),
    modulate(weight, modulation) {
      const out = plain.modulate(weight, modulation);
      recorder.record([modulation.by], [out], (tape) =>
        modulateGradient(gpu, weight, modulation, tape.gradient(out), tape.gradient(modulation.by)),
      );
      return out;
    },

    rope(x, rotation, into) {
      const out = plain.rope(x, rotation, into);
      recorder.record([x], [out], (tape) => ropeGradient(gpu, x, rotation, tape.gradient(out), tape.gradient(x)));
      return out;
    },
    ropeIntoCache({ q, k, v }, rotation, { keys, values }) {
      if (rotation.normsValues || rotation.gatedQueries) throw lacksGradient("this model's attention");
      const queries = plain.ropeIntoCache({ q, k, v }, rotation, { keys, values });
      recorder.record([q], [queries, keys, values], (tape) => {
        ropeGradient(gpu, q, rotation, tape.gradient(queries), tape.gradient(q));
        ropeGradient(gpu, k, { ...rotation, norm: rotation.keyNorm }, tape.gradient(keys), tape.gradient(k));
        addTo(gpu, tape.gradient(v), tape.gradient(values));
      });
      return queries;
    },
    attention(q, k, v, options) {
      const out = plain.attention(q, k, v, options);
      recorder.record([q, k, v], [out], (tape) =>
        attentionGradient(gpu, { q, k, v }, options, tape.gradient(out), tape.gradientsIfFollowed({ q, k, v })),
      );
      return out;
    },
    gatedConv(x, filter, state) {
      const out = plain.gatedConv(x, filter, state);
      recorder.record([x], [out], (tape) => gatedConvGradient(gpu, x, filter, tape.gradient(out), tape.gradient(x)));
      return out;
    },
    jointAttention: (...sizes) => jointAttention(gpu, ops, ...sizes),
    copy(x, into) {
      recorder.record([x], [into], (tape) => addTo(gpu, tape.gradient(x), tape.gradient(into)));
      return plain.copy(x, into);
    },

    // The backward pass needs all that was made while a tape was recording.
    scope: (work) => (recorder.tape ? work() : plain.scope(work)),
    scopeAsync: (work) => (recorder.tape ? work() : plain.scopeAsync(work)),
    free: (x) => (recorder.tape ? undefined : plain.free(x)),
  };

  const withoutGradient =
    (name: string, op: AnyOp): AnyOp =>
    (...operands) => {
      const tensors = operands.flat().flatMap(partsOf);
      if (!tensors.some((x) => recorder.tape?.follows(x))) return op(...operands);
      throw lacksGradient(`the op ${name}`);
    };

  const ops: Ops = Object.fromEntries(
    Object.entries(plain).map(([name, usual]) => {
      const op = (differentiable[name as keyof Ops] as AnyOp | undefined) ?? withoutGradient(name, usual as AnyOp);
      const flushing: AnyOp = (...operands) => {
        recorder.flushDeferred();
        return op(...operands);
      };
      return [name, flushing];
    }),
  ) as Ops;
  return ops;
}
