import type { Gpu } from "../gpu/gpu.ts";
import type { Tensor } from "../gpu/tensor.ts";
import { uploadConv } from "../kernels/conv.ts";
import { type Matrix, uploadMatrix } from "../kernels/matrix.ts";
import type { SidePath } from "../kernels/side-path.ts";
import type { EntryReader } from "../weights/reader.ts";

/** A linear layer or an embedding, which adapters can be put on. */
export interface Layer {
  readonly matrix: Matrix;
  readonly lookedUp: boolean;
  side: SidePath | undefined;
}

/** The weights of one stretch of a forward pass. They are asked for when needed, and used only until the next. */
export interface Block<T> {
  readonly name: string;
  weights(): Promise<T>;
}

const dotted = (...names: string[]): string => names.filter(Boolean).join(".");

/** A base model's weights. Every block stays on the GPU once it has been asked for. */
export class Weights {
  /** By the names that adapters use, which lack the component. */
  readonly layers = new Map<string, Layer>();
  private readonly blocks: Block<unknown>[] = [];

  constructor(
    private readonly gpu: Gpu,
    private readonly entries: EntryReader,
  ) {}

  /** `component` is "" or such as "transformer". `read` names tensors relative to `path`, and "" is the module at `path`. */
  block<T>(component: string, path: string, read: (w: BlockReader) => Promise<T>): Block<T> {
    let loaded: Promise<T> | undefined;
    const reader = new BlockReader(this.gpu, this.entries, this.layers, component, path);
    const block = { name: dotted(component, path), weights: () => (loaded ??= read(reader)) };
    this.blocks.push(block);
    return block;
  }

  async loadAll(): Promise<void> {
    for (const block of this.blocks) {
      await block.weights();
      // The driver holds a copy of each upload until it is done.
      await this.gpu.finish();
    }
  }
}

/** Puts named tensors on the GPU. */
export class BlockReader {
  constructor(
    private readonly gpu: Gpu,
    private readonly entries: EntryReader,
    private readonly layers: Map<string, Layer>,
    private readonly component: string,
    private readonly path: string,
  ) {}

  under(name: string): BlockReader {
    return new BlockReader(this.gpu, this.entries, this.layers, this.component, dotted(this.path, name));
  }

  has(...names: string[]): boolean {
    return this.entries.folder.has(this.full(...names));
  }

  async vector(name: string): Promise<Tensor> {
    const values = await this.entries.floats(this.full(name));
    const tensor = this.gpu.lasting(1, values.length);
    this.gpu.write(tensor.buffer, 0, values);
    return tensor;
  }

  /** The weight and any bias of a linear layer, an embedding or a 1 x 1 convolution. */
  async matrix(name: string): Promise<Matrix> {
    const weight = this.full(name, "weight");
    const quantised = this.has(name, "weight.q");
    const [rows = 0, cols = 0] = this.entries.folder.entry(quantised ? `${weight}.q` : weight).shape;
    const values = await (quantised ? this.entries.int8(`${weight}.q`) : this.entries.floats(weight));
    const scales = quantised ? await this.entries.floats(`${weight}.s`) : undefined;
    const bias = this.has(name, "bias") ? await this.entries.floats(this.full(name, "bias")) : undefined;
    return uploadMatrix(this.gpu, { values, rows, cols, scales, bias });
  }

  /** A layer that takes adapters. A tied one is given its matrix. */
  async linear(name: string, tied?: Matrix): Promise<Layer> {
    return this.adaptable(name, tied ?? (await this.matrix(name)), false);
  }

  async embedding(name: string): Promise<Layer> {
    return this.adaptable(name, await this.matrix(name), true);
  }

  async conv(name: string): Promise<Matrix> {
    const weight = await this.entries.floats(this.full(name, "weight"));
    return uploadConv(this.gpu, weight, await this.entries.floats(this.full(name, "bias")));
  }

  private adaptable(name: string, matrix: Matrix, lookedUp: boolean): Layer {
    const layer = { matrix, lookedUp, side: undefined };
    this.layers.set(dotted(this.path, name), layer);
    return layer;
  }

  private full(...names: string[]): string {
    return dotted(this.component, this.path, ...names);
  }
}

export type WeightsOf<Read extends (...args: never[]) => Promise<unknown>> = Awaited<ReturnType<Read>>;
