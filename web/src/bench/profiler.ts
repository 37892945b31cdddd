// Times each dispatch with timestamp queries, and adds the times up by kernel.
import type { Arguments, Profiler } from "../gpu/commands.ts";
import { ELEMENT_BYTES, isTensor } from "../gpu/tensor.ts";
import { COPY_DST, COPY_SRC, MAP_READ, QUERY_RESOLVE } from "../gpu/usage.ts";
import type { Peaks } from "./peaks.ts";

/** The most that one query set holds. A dispatch takes two. */
const QUERIES_IN_A_SET = 4096;
/** These multiply with the chosen matmul's instruction, where their products are large. */
const LARGE_MATMULS = /^matmul-(tiled|subgroup-matrix)$/;

export interface KernelTime {
  readonly name: string;
  readonly dispatches: number;
  readonly milliseconds: number;
  /** Of the job's time. */
  readonly share: number;
  readonly arithmetic_share: number;
  readonly memory_share: number;
}

export interface Profile {
  readonly milliseconds: number;
  /** The time in which no kernel ran. */
  readonly host_milliseconds: number;
  readonly kernels: readonly KernelTime[];
}

/** Of a dispatch's operands and result, each counted once. */
function bytesOf(args: Arguments): number {
  const tensors = Object.values(args).filter(isTensor);
  const sizes = tensors.map(({ rows, cols, type }) => rows * cols * ELEMENT_BYTES[type]);
  return sizes.reduce((sum, size) => sum + size, Number(args.weightBytes ?? 0));
}

export class TimestampProfiler implements Profiler {
  private began: number | undefined;
  private device: GPUDevice | undefined;
  private readonly sets: GPUQuerySet[] = [];
  private readonly dispatches: { name: string; operations: number; bytes: number }[] = [];

  start(): void {
    this.began = performance.now();
  }

  passFor(...[device, { name, args, work }, share]: Parameters<Profiler["passFor"]>) {
    if (this.began === undefined) return undefined;
    const first = (2 * this.dispatches.length) % QUERIES_IN_A_SET;
    if (first === 0) this.sets.push(device.createQuerySet({ type: "timestamp", count: QUERIES_IN_A_SET }));
    this.device = device;
    this.dispatches.push({ name, operations: work * share, bytes: bytesOf(args) * share });
    const querySet = this.sets.at(-1) as GPUQuerySet;
    return { timestampWrites: { querySet, beginningOfPassWriteIndex: first, endOfPassWriteIndex: first + 1 } };
  }

  /** Call it as soon as the job has ended. */
  async finish(peaks: Peaks): Promise<Profile> {
    const milliseconds = performance.now() - (this.began as number);
    const stamps = await this.readStamps(this.device as GPUDevice);
    const totals = new Map<string, { dispatches: number; milliseconds: number; operations: number; bytes: number }>();
    for (const [i, { name, operations, bytes }] of this.dispatches.entries()) {
      const total = totals.get(name) ?? { dispatches: 0, milliseconds: 0, operations: 0, bytes: 0 };
      // A GPU may reset its clock now and then.
      total.milliseconds += Math.max(0, Number((stamps[2 * i + 1] as bigint) - (stamps[2 * i] as bigint))) / 1e6;
      total.dispatches++;
      total.operations += operations;
      total.bytes += bytes;
      totals.set(name, total);
    }
    const kernels = [...totals].map(([name, total]) => {
      const shareOf = (count: number, peak: number) =>
        total.milliseconds ? count / total.milliseconds / 1e6 / peak : 0;
      return {
        name,
        dispatches: total.dispatches,
        milliseconds: total.milliseconds,
        share: total.milliseconds / milliseconds,
        arithmetic_share: shareOf(total.operations, LARGE_MATMULS.test(name) ? peaks.matmul_gflops : peaks.gflops),
        memory_share: shareOf(total.bytes, peaks.gb_per_second),
      };
    });
    const host_milliseconds = kernels.reduce((left, kernel) => left - kernel.milliseconds, milliseconds);
    return { milliseconds, host_milliseconds, kernels: kernels.sort((a, b) => b.milliseconds - a.milliseconds) };
  }

  private async readStamps(device: GPUDevice): Promise<BigUint64Array> {
    const size = this.sets.length * QUERIES_IN_A_SET * 8;
    const resolved = device.createBuffer({ size, usage: QUERY_RESOLVE | COPY_SRC });
    const readBack = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
    const encoder = device.createCommandEncoder();
    for (const [i, set] of this.sets.entries()) {
      encoder.resolveQuerySet(set, 0, QUERIES_IN_A_SET, resolved, i * QUERIES_IN_A_SET * 8);
    }
    encoder.copyBufferToBuffer(resolved, 0, readBack, 0, size);
    device.queue.submit([encoder.finish()]);
    await readBack.mapAsync(MAP_READ);
    return new BigUint64Array(readBack.getMappedRange().slice(0));
  }
}
