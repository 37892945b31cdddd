import { KernelRefused } from "./errors.ts";
import { compile, type Defines, type Kernel, type Program } from "./program.ts";
import type { Tuning } from "./tuning.ts";

const FILTERS = ["validation", "internal"] as const;

/** A device's compiled kernels. WebGPU reports a kernel that it cannot compile only later, and in an error scope. */
export class Programs {
  private readonly compiled = new Map<string, Program>();
  private readonly verdicts: Promise<KernelRefused | undefined>[] = [];

  constructor(
    private readonly device: GPUDevice,
    private readonly tuning: Tuning,
  ) {}

  get(kernel: Kernel, defines: Defines): Program {
    const key = kernel.name + JSON.stringify(defines);
    const known = this.compiled.get(key);
    if (known) return known;
    for (const filter of FILTERS) this.device.pushErrorScope(filter);
    try {
      const program = compile(this.device, kernel, defines);
      this.compiled.set(key, program);
      return program;
    } finally {
      this.verdicts.push(this.verdictOn(kernel, key));
    }
  }

  /** The first kernel that was refused since the last call. */
  async refusal(): Promise<KernelRefused | undefined> {
    return (await Promise.all(this.verdicts.splice(0))).find(Boolean);
  }

  private async verdictOn({ name, op }: Kernel, key: string): Promise<KernelRefused | undefined> {
    const variant = op && this.tuning.variants[op];
    // A lost device is reported by the check that asks for this.
    const errors = await Promise.all(FILTERS.map(() => this.device.popErrorScope())).catch(() => []);
    const error = errors.find(Boolean);
    if (!error) return undefined;
    // Its next use has to be reported as a refusal too, and not as an invalid command.
    this.compiled.delete(key);
    return new KernelRefused(name, error.message, op && variant ? { op, variant } : undefined);
  }
}
