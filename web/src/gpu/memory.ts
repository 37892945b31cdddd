import { OverBudget } from "./errors.ts";
import { mebibytes } from "./tensor.ts";

export const LEAST_BUDGET = 2 ** 17;

/** Counts the buffers that exist, and keeps them within a budget. */
export class Memory {
  used = 0;
  peak = 0;
  /** Each destroys something that can be made again, and says whether it found anything. Earlier ones go first. */
  readonly reclaimers: (() => boolean)[] = [];

  constructor(
    private readonly device: GPUDevice,
    readonly budget: number,
  ) {}

  create(size: number, usage: number): GPUBuffer {
    while (this.used + size > this.budget) {
      if (!this.reclaimers.some((reclaim) => reclaim())) this.require(this.used + size);
    }
    this.used += size;
    this.peak = Math.max(this.peak, this.used);
    return this.device.createBuffer({ size, usage });
  }

  /** Runs `work` with nothing reclaimed for it, and says whether it found room. */
  async inSpareRoom(work: () => Promise<void>): Promise<boolean> {
    const reclaimers = this.reclaimers.splice(0);
    try {
      await work();
      return true;
    } catch (error) {
      if (error instanceof OverBudget) return false;
      throw error;
    } finally {
      this.reclaimers.push(...reclaimers);
    }
  }

  destroy(buffer: GPUBuffer): void {
    this.used -= buffer.size;
    buffer.destroy();
  }

  require(bytes: number): void {
    if (bytes <= this.budget) return;
    throw new OverBudget(
      `This needs over ${mebibytes(bytes)} of GPU memory, and the budget is ${mebibytes(this.budget)}. ` +
        "Raise the budget, or ask for a smaller picture or a shorter text.",
    );
  }
}
