import type { Gpu } from "../gpu/gpu.ts";
import { restride, runs, type Tensor } from "../gpu/tensor.ts";
import { uploadConv } from "../ops/conv/conv.ts";
import type { Linear } from "../ops/matmul/linear.ts";
import type { ScaleAndShift } from "../ops/norm/norm.ts";
import { FLOAT32 } from "../schemes/float32.ts";
import { type HostMatrix, type Matrix, uploadMatrix } from "../schemes/matrix.ts";
import { schemeNamed } from "../schemes/registry.ts";
import { schemeOf } from "../weights/manifest.ts";
import type { EntryReader } from "../weights/reader.ts";
import { dotted, type Layers, onLayer } from "./layers.ts";
import { type WeightDeltas, withDelta } from "./weight-deltas.ts";

export type WeightsOf<Read extends (...args: never[]) => Promise<unknown>> = Awaited<ReturnType<Read>>;

export interface Loading {
  readonly gpu: Gpu;
  readonly entries: EntryReader;
  readonly layers: Layers;
  /** Is given every buffer that is made. */
  readonly buffers: GPUBuffer[];
  /** Those of the active adapters. */
  readonly deltas: WeightDeltas;
  /** Is given every float tensor that is read. */
  readonly floats: ReadFloats[];
  /** For an embedding in pieces: the tokens whose rows are read. */
  readonly tokens?: readonly number[] | undefined;
}

export interface ReadFloats {
  readonly name: string;
  /** Writes it again with another delta. Without this, its block has to be read again. */
  rewrite?(delta: Float32Array | undefined): void;
}

/** It is made out here so that it holds on to no reader, with that reader's shards. */
const rewriter =
  (gpu: Gpu, { buffer, rows, cols, stride }: Tensor, values: Float32Array) =>
  (delta: Float32Array | undefined) =>
    gpu.write(buffer, 0, restride(withDelta(values, delta), rows, cols, cols, stride));

/** Puts named tensors on the GPU. */
export class BlockReader {
  constructor(
    private readonly loading: Loading,
    private readonly component: string,
    private readonly path: string,
  ) {}

  under(name: string): BlockReader {
    return new BlockReader(this.loading, this.component, dotted(this.path, name));
  }

  has(...names: string[]): boolean {
    return this.loading.entries.folder.has(this.full(...names));
  }

  vector(name: string): Promise<Tensor> {
    return this.rows(name, 1);
  }

  /** A matrix that is used as it is, such as the embeddings of positions. */
  table(name: string): Promise<Tensor> {
    return this.rows(name, this.loading.entries.folder.entry(this.full(name)).shape[0] ?? 1);
  }

  async layerNorm(name: string): Promise<ScaleAndShift> {
    return { scale: await this.vector(dotted(name, "weight")), shift: await this.vector(dotted(name, "bias")) };
  }

  /** The weight and any bias of a linear layer, an embedding or a 1 x 1 convolution. Several are stacked. */
  async matrix(...names: string[]): Promise<Matrix> {
    if (this.loading.tokens) return this.excerpt(this.full(...names, "weight"), this.loading.tokens);
    const hosts: HostMatrix[] = [];
    for (const name of names) hosts.push(...(await this.hostMatrices(name)));
    return this.upload((gpu) => uploadMatrix(gpu, ...hosts));
  }

  /** A linear layer or an embedding that takes adapters, or one of the stacks that the family's layout lists. */
  async linear(...names: string[]): Promise<Linear> {
    return onLayer(this.loading.layers, dotted(this.path, names[0] ?? ""), await this.matrix(...names));
  }

  async conv(name: string): Promise<Matrix> {
    const [weight, bias] = [await this.floats(name, "weight"), await this.floats(name, "bias")];
    return this.upload((gpu) => uploadConv(gpu, weight, bias));
  }

  private async rows(own: string, rows: number): Promise<Tensor> {
    const { gpu, entries, deltas, floats } = this.loading;
    const name = this.full(own);
    // A copy, since a view would keep its whole shard in memory.
    const values = (await entries.floats(name)).slice();
    const tensor = this.upload(() => gpu.persistent(rows, values.length / rows));
    const rewrite = rewriter(gpu, tensor, values);
    rewrite(deltas.get(name));
    floats.push({ name, rewrite });
    return tensor;
  }

  private async excerpt(weight: string, tokens: readonly number[]): Promise<Matrix> {
    const { entries } = this.loading;
    const entry = entries.folder.entry(`${weight}.q`);
    const [[words = 0, cols = 0], scheme] = [entry.shape, schemeNamed(schemeOf(entry))];
    // In the table's order, so that the requests do not show the prompt's. The look-up refuses an unknown token.
    const ids = [...new Set(tokens.filter((id) => id < words))].sort((a, b) => a - b);
    const stored = [".s", ...scheme.planes.map(({ suffix }) => suffix)].map((end) =>
      entries.folder.entry(weight + end),
    );
    const [scales, ...planes] = (await entries.rows(stored, ids)) as [Uint8Array, ...Uint8Array[]];
    const host = { scheme, planes, rows: ids.length, cols, scales: new Float32Array(scales.buffer) };
    return { ...this.upload((gpu) => uploadMatrix(gpu, host)), excerpt: { ids, of: words } };
  }

  /** A quantised one comes in slabs of rows, since browsers refuse an array of 2 GiB. */
  private async hostMatrices(name: string): Promise<HostMatrix[]> {
    const { gpu, entries } = this.loading;
    const weight = this.full(name, "weight");
    const quantised = entries.folder.has(`${weight}.q`);
    const entry = entries.folder.entry(quantised ? `${weight}.q` : weight);
    const [rows = 0, cols = 0] = entry.shape;
    const scheme = quantised ? schemeNamed(schemeOf(entry)) : FLOAT32;
    const most = quantised ? (rows * gpu.tuning.partBytes) / entry.bytes : rows;
    const slabs = runs(rows, most).map((slab) => ({ ...slab, planes: [] as ArrayBufferView[] }));
    for (const { suffix } of scheme.planes) {
      const plane = entries.folder.entry(weight + suffix);
      const rowBytes = plane.bytes / rows;
      for (const { first, count, planes } of slabs) {
        planes.push(
          await (quantised ? entries.bytes(plane, first * rowBytes, count * rowBytes) : this.floats(name, "weight")),
        );
      }
    }
    const scales = quantised ? await this.floats(name, "weight.s") : undefined;
    const bias = this.has(name, "bias") ? await this.floats(name, "bias") : undefined;
    return slabs.map(({ first, count, planes }) => {
      const own = (values: Float32Array | undefined) => values?.subarray(first, first + count);
      return { scheme, planes, rows: count, cols, scales: own(scales), bias: own(bias) };
    });
  }

  private upload<T>(make: (gpu: Gpu) => T): T {
    const { gpu, buffers } = this.loading;
    return gpu.collectBuffers(buffers, () => make(gpu));
  }

  private async floats(...names: string[]): Promise<Float32Array> {
    const { entries, deltas, floats } = this.loading;
    const name = this.full(...names);
    floats.push({ name });
    return withDelta(await entries.floats(name), deltas.get(name));
  }

  private full(...names: string[]): string {
    return dotted(this.component, this.path, ...names);
  }
}
