import { type Arguments, Commands } from "./commands.ts";
import { GpuError, OutOfMemory } from "./errors.ts";
import { promptly } from "./firefox.ts";
import { Memory } from "./memory.ts";
import { Pool } from "./pool.ts";
import type { Defines, Kernel, Program } from "./program.ts";
import { Programs } from "./programs.ts";
import {
  ELEMENT_BYTES,
  type ElementType,
  mebibytes,
  partsOf,
  restride,
  roundUp,
  rowBytes,
  type SplitTensor,
  type Tensor,
} from "./tensor.ts";
import type { Tuning } from "./tuning.ts";
import { COPY_DST, COPY_SRC, MAP_READ, STORAGE } from "./usage.ts";

/** How many full submissions may be queued between two waits. */
const SUBMISSIONS_AHEAD = 8;
const COARSEST_ROUNDING = 2 ** 22;

const buffersOf = (value: unknown): GPUBuffer[] => partsOf(value).map(({ buffer }) => buffer);
const spannedBytes = (x: Tensor): number => ((x.rows - 1) * x.stride + x.cols) * ELEMENT_BYTES[x.type];
const brief = (message: string): string => message.replace(/\.?(\n.*)?$/s, "");

export interface Allocation {
  readonly type?: ElementType;
  /** Tensors that ask for one size of buffer can take each other's. */
  readonly minBytes?: number;
}

/** A device, with its buffers, compiled kernels and pending commands. */
export class Gpu {
  readonly memory: Memory;
  /** Names the job whose idle buffers are being kept for the next one like it. */
  keptFor: string | undefined;
  private readonly commands: Commands;
  private readonly pool = new Pool((bytes) => this.createBuffer(bytes));
  private readonly programs: Programs;
  private readBack: GPUBuffer | undefined;
  private made: GPUBuffer[] | undefined;
  private queued = { work: 0, earlier: Promise.resolve() as Promise<unknown> };
  private preallocating = false;
  private lost: GPUDeviceLostInfo | undefined;

  constructor(
    readonly device: GPUDevice,
    readonly tuning: Tuning,
  ) {
    void device.lost.then((info) => {
      this.lost = info;
    });
    this.watchForErrors();
    this.programs = new Programs(device, tuning);
    this.memory = new Memory(device, tuning.memoryBudget);
    this.memory.reclaimers.push(() => this.releaseIdle());
    this.commands = new Commands(device, this.memory, tuning);
  }

  compiled(kernel: Kernel, defines: Defines): Program {
    return this.programs.get(kernel, defines);
  }

  run(kernel: Kernel, defines: Defines, args: Arguments, groups: number, work = 0): void {
    const program = this.compiled(kernel, defines);
    if (this.preallocating) {
      this.commands.bindGroup(program, args);
      return;
    }
    this.commands.dispatch(program, args, groups, work);
    this.queued.work += work;
  }

  /**
   * Makes the buffers, pipelines and bind groups that `work` and the reading of its result will need, and runs none of
   * it. Says whether they fitted in the budget beside everything else.
   */
  async preallocate(work: () => Promise<Tensor>): Promise<boolean> {
    this.preallocating = true;
    try {
      return await this.memory.inSpareRoom(() => this.scopeAsync(async () => void this.readBackFor(await work())));
    } finally {
      this.preallocating = false;
    }
  }

  /** A tensor with arbitrary contents, valid until its scope ends. Rows start on a multiple of four. */
  empty(rows: number, cols: number, { type = "f32", minBytes = 0 }: Allocation = {}): Tensor {
    return this.allocate(rows, cols, type, (bytes) => {
      const needed = Math.max(bytes, minBytes);
      const rounded = roundUp(needed, Math.min(2 ** Math.ceil(Math.log2(needed)), COARSEST_ROUNDING));
      return this.pool.take(this.tuning.roundsBuffers && rounded <= this.tuning.bufferBytes ? rounded : needed);
    });
  }

  /** The memory of all but freed tensors. */
  get bytesInUse(): number {
    return this.memory.used - this.pool.idleBytes;
  }

  /** A tensor outside any scope. Its owner destroys the buffer. */
  persistent(rows: number, cols: number, type: ElementType = "f32"): Tensor {
    return this.allocate(rows, cols, type, (bytes) => this.createBuffer(bytes));
  }

  upload(data: Float32Array, rows: number, cols: number): Tensor {
    const tensor = this.empty(rows, cols);
    this.write(tensor.buffer, 0, restride(data, rows, cols, cols, tensor.stride));
    return tensor;
  }

  /** Runs `work`, then frees the tensors that it made, except those that it returns. */
  scope<T>(work: () => T): T {
    let result: T | undefined;
    this.pool.enter();
    try {
      result = work();
      return result;
    } finally {
      this.pool.leave(buffersOf(result));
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
      this.pool.leave(buffersOf(result));
    }
  }

  /** Frees a tensor before its scope ends. */
  free(tensor: Tensor | SplitTensor): void {
    for (const buffer of buffersOf(tensor)) this.pool.giveBack(buffer);
  }

  /** Returns the memory of freed tensors to the driver, and says whether there was any. */
  releaseIdle(): boolean {
    const idle = this.pool.drain();
    if (idle.length) this.destroyBuffers(idle);
    return idle.length > 0;
  }

  /** The same, if they were only being kept for another job. */
  releaseKept(): boolean {
    const wereKept = this.keptFor !== undefined;
    this.keptFor = undefined;
    return wereKept && this.releaseIdle();
  }

  /** The same where it is much, and room is short. It waits first, because a driver keeps a buffer until its commands have run. */
  async trim(): Promise<void> {
    const { idleBytes } = this.pool;
    if (idleBytes < this.tuning.partBytes || this.memory.budget - this.memory.used > 2 * idleBytes) return;
    await this.finish();
    this.releaseIdle();
  }

  /** Returns the buffers that `work` made, too. If it throws, they are destroyed. */
  owning<T>(work: () => T): [T, GPUBuffer[]] {
    const made: GPUBuffer[] = [];
    this.made = made;
    try {
      return [work(), made];
    } catch (error) {
      this.destroyBuffers(made);
      throw error;
    } finally {
      this.made = undefined;
    }
  }

  /** The same, but adds the buffers to a list. */
  collectBuffers<T>(list: GPUBuffer[], work: () => T): T {
    const [result, made] = this.owning(work);
    list.push(...made);
    return result;
  }

  /** A buffer outside any scope, for weights. */
  createBuffer(bytes: number): GPUBuffer {
    const buffer = this.memory.create(roundUp(bytes, 16), STORAGE | COPY_SRC | COPY_DST);
    this.made?.push(buffer);
    return buffer;
  }

  destroyBuffers(buffers: readonly GPUBuffer[]): void {
    this.submit();
    this.commands.forgetBindGroups();
    for (const buffer of buffers) this.memory.destroy(buffer);
  }

  write(buffer: GPUBuffer, byteOffset: number, data: ArrayBufferView): void {
    // A write overtakes commands that are not yet submitted, and they may still need the old contents.
    this.submit();
    this.device.queue.writeBuffer(buffer, byteOffset, data.buffer as ArrayBuffer, data.byteOffset, data.byteLength);
  }

  /** All of one buffer, to the start of another. */
  copyBuffer(from: GPUBuffer, to: GPUBuffer): void {
    this.submit();
    const encoder = this.device.createCommandEncoder();
    encoder.copyBufferToBuffer(from, 0, to, 0, from.size);
    this.device.queue.submit([encoder.finish()]);
  }

  submit(): void {
    this.commands.submit();
  }

  /** Keeps the GPU fed, and waits if it is far behind, since nothing that is queued can be cancelled. */
  async keepUp(): Promise<void> {
    this.commands.submitIfWorthwhile();
    const { work, earlier } = this.queued;
    if (work < SUBMISSIONS_AHEAD * this.tuning.submissionWork) return;
    // A lost device is reported by the next check.
    this.queued = { work: 0, earlier: this.device.queue.onSubmittedWorkDone().catch(() => {}) };
    await promptly(this.device, earlier);
  }

  /** The rows of a float32 tensor, without padding. */
  async read(x: Tensor | SplitTensor): Promise<Float32Array> {
    const parts = partsOf(x);
    if (parts.length === 1) return this.readPart(parts[0] as Tensor);
    const values = new Float32Array(parts.reduce((sum, { rows, cols }) => sum + rows * cols, 0));
    let filled = 0;
    for (const part of parts) {
      values.set(await this.readPart(part), filled);
      filled += part.rows * part.cols;
    }
    return values;
  }

  /** Destroys the buffer for reading, which otherwise only grows. */
  releaseReadBack(): void {
    if (this.readBack) this.memory.destroy(this.readBack);
    this.readBack = undefined;
  }

  private readBackFor(x: Tensor): GPUBuffer {
    const smaller = this.readBack;
    if (smaller && smaller.size >= spannedBytes(x)) return smaller;
    this.readBack = this.memory.create(spannedBytes(x), MAP_READ | COPY_DST);
    if (smaller) this.memory.destroy(smaller);
    return this.readBack;
  }

  private async readPart(x: Tensor): Promise<Float32Array> {
    if (x.type !== "f32") throw new TypeError(`A tensor of ${x.type} cannot be read as float32.`);
    return restride(new Float32Array(await this.readBytes(x)), x.rows, x.cols, x.stride, x.cols);
  }

  /** From its first element to its last, with any padding between its rows. */
  async readBytes(x: Tensor): Promise<ArrayBuffer> {
    const [readBack, bytes] = [this.readBackFor(x), spannedBytes(x)];
    this.submit();
    const encoder = this.device.createCommandEncoder();
    encoder.copyBufferToBuffer(x.buffer, x.offset * ELEMENT_BYTES[x.type], readBack, 0, bytes);
    this.device.queue.submit([encoder.finish()]);
    const mapped = promptly(this.device, readBack.mapAsync(MAP_READ, 0, bytes));
    const outcomes = await Promise.allSettled([this.check(), this.answer(mapped)]);
    try {
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
      return readBack.getMappedRange(0, bytes).slice(0);
    } finally {
      readBack.unmap();
    }
  }

  /** Waits for all work so far, and throws if any of it failed. */
  async finish(): Promise<void> {
    this.submit();
    const done = promptly(this.device, this.device.queue.onSubmittedWorkDone());
    await Promise.all([this.answer(done), this.check()]);
  }

  destroy(): void {
    this.device.destroy();
  }

  private allocate(rows: number, cols: number, type: ElementType, obtain: (bytes: number) => GPUBuffer): Tensor {
    const stride = roundUp(cols, 4);
    const bytes = rows * rowBytes(cols, type);
    if (bytes > this.tuning.bufferBytes) {
      throw new Error(
        `This needs a buffer of ${mebibytes(bytes)}, and the GPU allows ${mebibytes(this.tuning.bufferBytes)}. ` +
          "Ask for a smaller picture or a shorter text.",
      );
    }
    return { type, buffer: obtain(bytes), offset: 0, stride, rows, cols };
  }

  // WebGPU skips a failed command in silence, which would leave a black picture.
  private watchForErrors(): void {
    for (const filter of ["validation", "internal", "out-of-memory"] as const) this.device.pushErrorScope(filter);
  }

  private async check(): Promise<void> {
    const pending = [0, 1, 2].map(() => this.device.popErrorScope());
    this.watchForErrors();
    const [refused, [memory, internal, validation]] = await Promise.all([
      this.programs.refusal(),
      this.answer(Promise.all(pending)),
    ]);
    if (this.lost) throw this.lostError(this.lost.message);
    if (memory) throw new OutOfMemory(brief(memory.message), this.memory.peak);
    if (refused) throw refused;
    const error = internal ?? validation;
    if (error) throw new GpuError(`The GPU refused a command: ${error.message}`);
  }

  /** Once Chromium's GPU process has gone, it rejects whatever is asked of the device. */
  private async answer<T>(asked: Promise<T>): Promise<T> {
    try {
      return await asked;
    } catch (error) {
      throw this.lostError((error as Error).message);
    }
  }

  private lostError(detail: string): Error {
    return new GpuError(
      `The GPU device was lost (${brief(this.lost?.message || detail || "no reason given")}). ` +
        "Sleep, a driver's update or too little memory can cause that.",
    );
  }
}
