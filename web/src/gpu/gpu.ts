import { type Arguments, Commands } from "./commands.ts";
import { Pool } from "./pool.ts";
import { compile, type Kernel, type Program, type Variant } from "./program.ts";
import { isTensor, restride, roundUp, type Tensor } from "./tensor.ts";
import { COPY_DST, COPY_SRC, MAP_READ, STORAGE } from "./usage.ts";

export interface Tuning {
  /** A software driver pays dearly for barriers and loads, and a GPU for idle threads: each has its kernels. */
  readonly kernels: "software" | "hardware";
  /** The most that one activation may take. */
  readonly activationBytes: number;
  /** A weight matrix larger than this is split by rows. */
  readonly matrixBytes: number;
}

const mebibytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
const brief = (message: string): string => message.replace(/\.?(\n.*)?$/s, "");

/** The model's buffers may be gone or unfilled after one of these, so it has to be loaded again. */
class GpuError extends Error {
  override name = "GpuError";
}

/** A device, with its buffers, compiled kernels and pending commands. */
export class Gpu {
  private readonly commands: Commands;
  private readonly pool = new Pool((bytes) => this.createBuffer(bytes));
  private readonly programs = new Map<string, Program>();
  private readBack: GPUBuffer | undefined;
  private lost: GPUDeviceLostInfo | undefined;

  constructor(
    readonly device: GPUDevice,
    readonly tuning: Tuning,
  ) {
    void device.lost.then((info) => {
      this.lost = info;
    });
    this.watchForErrors();
    this.commands = new Commands(device);
  }

  run(kernel: Kernel, variant: Variant, args: Arguments, groups: number): void {
    const key = kernel.name + JSON.stringify(variant);
    const program = this.programs.get(key) ?? compile(this.device, kernel, variant);
    this.programs.set(key, program);
    this.commands.dispatch(program, args, groups);
  }

  /** A tensor with arbitrary contents, valid until its scope ends. Rows start on a multiple of four. */
  empty(rows: number, cols: number): Tensor {
    return this.allocate(rows, cols, (bytes) => this.pool.take(bytes));
  }

  /** A tensor outside any scope. Its owner destroys the buffer. */
  lasting(rows: number, cols: number): Tensor {
    return this.allocate(rows, cols, (bytes) => this.createBuffer(bytes));
  }

  upload(data: Float32Array, rows: number, cols: number): Tensor {
    const tensor = this.empty(rows, cols);
    this.write(tensor.buffer, 0, restride(data, rows, cols, cols, tensor.stride));
    return tensor;
  }

  /** Runs `work`, then frees the tensors that it made, except one that it returns. */
  scope<T>(work: () => T): T {
    let result: T | undefined;
    this.pool.enter();
    try {
      result = work();
      return result;
    } finally {
      this.pool.leave(isTensor(result) ? result.buffer : undefined);
    }
  }

  /** The same, for work that waits. Scopes nest, so only one such piece of work may run at a time. */
  async scopeAsync<T>(work: () => Promise<T>): Promise<T> {
    let result: T | undefined;
    this.pool.enter();
    try {
      result = await work();
      return result;
    } finally {
      this.pool.leave(isTensor(result) ? result.buffer : undefined);
    }
  }

  /** Frees a tensor before its scope ends. */
  free(tensor: Tensor): void {
    this.pool.giveBack(tensor.buffer);
  }

  /** Returns the memory of freed tensors to the driver. */
  releaseIdle(): void {
    this.destroyBuffers(this.pool.drain());
  }

  /** A buffer outside any scope, for weights. */
  createBuffer(bytes: number): GPUBuffer {
    return this.device.createBuffer({ size: roundUp(bytes, 16), usage: STORAGE | COPY_SRC | COPY_DST });
  }

  destroyBuffers(buffers: readonly GPUBuffer[]): void {
    this.submit();
    this.commands.forgetBindGroups();
    for (const buffer of buffers) buffer.destroy();
  }

  write(buffer: GPUBuffer, byteOffset: number, data: ArrayBufferView): void {
    // A write overtakes commands that are not yet submitted, and they may still need the old contents.
    this.submit();
    this.device.queue.writeBuffer(buffer, byteOffset, data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);
  }

  submit(): void {
    this.commands.submit();
  }

  /** The tensor's rows, without padding. */
  async read(x: Tensor): Promise<Float32Array> {
    const bytes = ((x.rows - 1) * x.stride + x.cols) * 4;
    if (!this.readBack || this.readBack.size < bytes) {
      this.readBack?.destroy();
      this.readBack = this.device.createBuffer({ size: bytes, usage: MAP_READ | COPY_DST });
    }
    const { readBack } = this;
    this.submit();
    const encoder = this.device.createCommandEncoder();
    encoder.copyBufferToBuffer(x.buffer, x.offset * 4, readBack, 0, bytes);
    this.device.queue.submit([encoder.finish()]);
    const [checked, mapped] = await Promise.allSettled([this.check(), readBack.mapAsync(MAP_READ, 0, bytes)]);
    try {
      if (checked.status === "rejected") throw checked.reason;
      if (mapped.status === "rejected") throw this.lostError(String(mapped.reason));
      const spaced = new Float32Array(readBack.getMappedRange(0, bytes).slice(0));
      return restride(spaced, x.rows, x.cols, x.stride, x.cols);
    } finally {
      readBack.unmap();
    }
  }

  /** Waits for all work so far, and throws if any of it failed. */
  async finish(): Promise<void> {
    this.submit();
    await Promise.all([this.device.queue.onSubmittedWorkDone(), this.check()]);
  }

  destroy(): void {
    this.device.destroy();
  }

  private allocate(rows: number, cols: number, obtain: (bytes: number) => GPUBuffer): Tensor {
    const stride = roundUp(cols, 4);
    const bytes = rows * stride * 4;
    if (bytes > this.tuning.activationBytes) {
      throw new Error(
        `This needs a buffer of ${mebibytes(bytes)}, and the GPU allows ${mebibytes(this.tuning.activationBytes)}. ` +
          "Ask for a smaller picture or a shorter text.",
      );
    }
    return { buffer: obtain(bytes), offset: 0, stride, rows, cols };
  }

  // WebGPU skips a failed command in silence, which would leave a black picture.
  private watchForErrors(): void {
    for (const filter of ["validation", "internal", "out-of-memory"] as const) this.device.pushErrorScope(filter);
  }

  private async check(): Promise<void> {
    const pending = [0, 1, 2].map(() => this.device.popErrorScope());
    this.watchForErrors();
    const [memory, internal, validation] = await Promise.all(pending);
    if (this.lost) throw this.lostError(this.lost.message);
    if (memory) {
      throw new GpuError(`The GPU ran out of memory (${brief(memory.message)}). Close other tabs, or ask for less.`);
    }
    const error = internal ?? validation;
    if (error) throw new GpuError(`The GPU refused a command: ${error.message}`);
  }

  private lostError(detail: string): Error {
    return new GpuError(
      `The GPU device was lost (${brief(this.lost?.message || detail || "no reason given")}). ` +
        "Sleep, a driver's update or too little memory can cause that.",
    );
  }
}
