import type { DownloadOptions } from "../api.ts";
import type { Gpu } from "../gpu/gpu.ts";
import { isTensor, partsOf, type SplitTensor, type Tensor } from "../gpu/tensor.ts";
import { linearWithRows } from "../ops/embed/token-rows.ts";
import { type Linear, type Ops, opsOn, type Tokens } from "../ops/ops.ts";
import type { Probe } from "./probe.ts";
import type { Block } from "./weights.ts";

export interface JobOptions extends DownloadOptions {
  readonly probe?: Probe | undefined;
}

/** What a forward pass runs in: the ops, its weights as it needs them, and the job's signal and probe. */
export class ForwardContext {
  readonly ops: Ops;

  constructor(
    protected readonly gpu: Gpu,
    protected readonly job: JobOptions = {},
    private readonly keepsBuffers = false,
  ) {
    this.ops = { ...opsOn(gpu), linear: linearWithRows.bind(undefined, gpu) };
  }

  get probe(): Probe | undefined {
    return this.job.probe;
  }

  /** For a part of the model that the job is the first to need. */
  get downloading(): DownloadOptions {
    return this.job;
  }

  /** The same context, which gives no buffers back to the driver. It is for a pass whose buffers are preallocated. */
  keepingBuffers({ probed }: { probed: boolean }): ForwardContext {
    return new ForwardContext(this.gpu, probed ? this.job : { signal: this.job.signal }, true);
  }

  /** Marks a place after which activations have other sizes, so that their old buffers can go. */
  async trim(): Promise<void> {
    if (!this.keepsBuffers) await this.gpu.trim();
  }

  /** It waits for the GPU, so a pass does this only where the host must decide. */
  read(x: Tensor): Promise<Float32Array> {
    return this.gpu.read(x);
  }

  weights<W>(block: Block<W>): Promise<W> {
    return block.weights(this.job.signal);
  }

  /** Sends a block's work to the GPU, lets the job be cancelled, and shows the output to any probe. */
  async endBlock(upstreamName: string, output: Tensor | SplitTensor): Promise<void> {
    const { gpu, probe } = this;
    await gpu.keepUp();
    this.job.signal?.throwIfAborted();
    const given = await probe?.record(upstreamName, await gpu.read(output), partsOf(output)[0]?.cols ?? 0);
    if (given && isTensor(output)) {
      gpu.scope(() => void this.ops.copy(gpu.upload(given, output.rows, output.cols), output));
    }
  }

  /** Looks tokens up in an embedding, as a block of its own. */
  async embed(block: Block<Linear>, tokens: Tokens): Promise<Tensor> {
    const table = block.rowsOf && !isTensor(tokens) ? block.rowsOf(tokens, this.job) : this.weights(block);
    const x = this.ops.embed(await table, tokens);
    await this.endBlock(block.name, x);
    return x;
  }

  /** Runs one block, keeping only its output. The input is freed. */
  async runBlock<W, X extends Tensor | SplitTensor>(block: Block<W>, x: X, forward: (w: W, x: X) => X): Promise<X> {
    const weights = await this.weights(block);
    const output = this.ops.scope(() => forward(weights, x));
    this.ops.free(x);
    await this.endBlock(block.name, output);
    return output;
  }
}
