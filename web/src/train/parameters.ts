// The trained factors on the GPU, with their gradients and AdamW's state.
import type { Gpu } from "../gpu/gpu.ts";
import { roundUp, type Tensor } from "../gpu/tensor.ts";
import type { Layers } from "../model/layers.ts";
import { ADAM_TENSORS, type AdamTensors, adamw } from "../ops/adamw/adamw.ts";
import { clear } from "../ops/elementwise/elementwise.ts";
import type { Linear } from "../ops/ops.ts";
import { sumOfSquares } from "../ops/sum-of-squares/sum-of-squares.ts";
import type { Factors } from "./factors.ts";
import { flatten, type ParameterSlot, placesOf, unflatten } from "./layout.ts";

/** A layer's factors, as windows on the slabs. */
export interface TrainedLayer {
  /** Where the layer's outputs begin among those of its stack. */
  readonly firstRow: number;
  readonly scale: number;
  /** A, [rank, inputs] */
  readonly down: Tensor;
  readonly downGradient: Tensor;
  /** B transposed, [rank, outputs] */
  readonly up: Tensor;
  readonly upGradient: Tensor;
}

const SAVED = ["values", "previous", "firstMoments", "secondMoments"] as const;
/** Each is laid out as layout.ts says. */
export type OptimiserState = Readonly<Record<(typeof SAVED)[number], Float32Array>>;

/** Many layers share a slab, so that a step takes few dispatches. */
const MAX_SLAB_FLOATS = 2 ** 23;
const LARGEST_NORM = 1;

export class Parameters {
  readonly places: readonly ParameterSlot[];
  private readonly slabs: { readonly first: number; readonly tensors: AdamTensors }[] = [];
  /** By the first layer of each stack. */
  private readonly trained = new Map<string | undefined, TrainedLayer[]>();
  private readonly buffers: GPUBuffer[];

  constructor(
    private readonly gpu: Gpu,
    private readonly layers: Layers,
    start: Factors,
  ) {
    this.places = placesOf(start);
    [, this.buffers] = gpu.owning(() => this.allocate());
    const values = flatten(this.places, start);
    this.write("values", values);
    this.write("previous", values);
  }

  readonly trainedIn = ({ name }: Linear): readonly TrainedLayer[] => this.trained.get(name) ?? [];

  clearGradients(): void {
    for (const { tensors } of this.slabs) clear(this.gpu, tensors.gradients);
  }

  async gradientNorm(): Promise<number> {
    const gradients = this.slabs.map(({ tensors }) => tensors.gradients);
    return Math.sqrt(await sumOfSquares(this.gpu, gradients));
  }

  /** Clips as `clip_grad_norm_` does. `step` counts from 1. */
  update(step: number, learningRate: number, gradientNorm: number): void {
    const gradientScale = Math.min(1, LARGEST_NORM / (gradientNorm + 1e-6));
    for (const { tensors } of this.slabs) adamw(this.gpu, tensors, { step, learningRate, gradientScale });
  }

  /** `previous` are the values before the last update. */
  async factors(kind: "values" | "previous" | "gradients"): Promise<Factors> {
    return unflatten(this.places, await this.read(kind));
  }

  async save(): Promise<OptimiserState> {
    const entries = [];
    for (const kind of SAVED) entries.push([kind, await this.read(kind)]);
    // It is as large as a slab, and later steps must fit where the first did.
    this.gpu.releaseReadBack();
    return Object.fromEntries(entries);
  }

  restore(state: OptimiserState): void {
    for (const kind of SAVED) this.write(kind, state[kind]);
  }

  dispose(): void {
    this.gpu.destroyBuffers(this.buffers);
    this.gpu.releaseReadBack();
  }

  private allocate(): void {
    const most = Math.min(MAX_SLAB_FLOATS, this.gpu.tuning.partBytes / 4);
    for (let rest = this.places; rest.length; ) {
      const first = rest[0]?.downAt ?? 0;
      const together = rest.filter(({ end }, i) => i === 0 || end - first <= most);
      const floats = (together.at(-1)?.end ?? 0) - first;
      const tensors = Object.fromEntries(
        ADAM_TENSORS.map((kind) => [kind, this.gpu.persistent(1, floats)]),
      ) as AdamTensors;
      this.slabs.push({ first, tensors });
      for (const place of together) this.list(place, tensors, first);
      rest = rest.slice(together.length);
    }
  }

  private list(
    { name, rank, alpha, inputs, outputs, downAt, upAt }: ParameterSlot,
    slab: AdamTensors,
    first: number,
  ): void {
    const window = (whole: Tensor, at: number, cols: number): Tensor => ({
      ...whole,
      offset: at - first,
      rows: rank,
      cols,
      stride: roundUp(cols, 4),
    });
    const stack = this.layers.get(name)?.stack ?? [name];
    const above = stack.slice(0, stack.indexOf(name));
    const layer = {
      firstRow: above.reduce((sum, other) => sum + (this.layers.get(other)?.rows ?? 0), 0),
      scale: alpha / rank,
      down: window(slab.values, downAt, inputs),
      downGradient: window(slab.gradients, downAt, inputs),
      up: window(slab.values, upAt, outputs),
      upGradient: window(slab.gradients, upAt, outputs),
    };
    this.trained.set(stack[0], [...(this.trained.get(stack[0]) ?? []), layer]);
  }

  private async read(kind: keyof AdamTensors): Promise<Float32Array> {
    return this.gpu.read({ parts: this.slabs.map(({ tensors }) => tensors[kind]) });
  }

  private write(kind: keyof AdamTensors, values: Float32Array): void {
    for (const { first, tensors } of this.slabs) {
      this.gpu.write(tensors[kind].buffer, 0, values.subarray(first, first + tensors[kind].cols));
    }
  }
}
