import type { Memory } from "./memory.ts";
import { PARAMS_BYTES, type Program } from "./program.ts";
import { isTensor, runs, type Tensor } from "./tensor.ts";
import { COPY_DST, STORAGE, UNIFORM } from "./usage.ts";

/**
 * A kernel's arguments, by their names in its source. A tensor `x` also supplies the parameters `xOffset` and
 * `xStride`. A binding that is null must not be read.
 */
export type Arguments = Readonly<Record<string, Tensor | GPUBuffer | number | boolean | null>>;

const DISPATCHES_PER_SUBMISSION = 256;
const MAX_GROUPS = 65535;

/** Batches dispatches into submissions, with all their parameters in one uniform buffer. */
export class Commands {
  private readonly params = new DataView(new ArrayBuffer(PARAMS_BYTES * DISPATCHES_PER_SUBMISSION));
  private readonly uniforms: GPUBuffer;
  private readonly placeholder: GPUBuffer;
  private readonly bindGroups = new Map<string, GPUBindGroup>();
  private readonly ids = new WeakMap<object, number>();
  private idCount = 0;
  private open:
    | { encoder: GPUCommandEncoder; pass: GPUComputePassEncoder; dispatches: number; work: number }
    | undefined;

  constructor(
    private readonly device: GPUDevice,
    memory: Memory,
    private readonly submissionWork: number,
  ) {
    this.uniforms = memory.create(this.params.byteLength, UNIFORM | COPY_DST);
    this.placeholder = memory.create(16, STORAGE);
  }

  /** `work` counts its floating-point operations, where they are many. */
  dispatch(program: Program, args: Arguments, groups: number, work: number): void {
    const bindGroup = this.bindGroup(program, args);
    for (const { first, count } of runs(groups, Math.min(MAX_GROUPS, (groups * this.submissionWork) / work))) {
      const share = (work * count) / groups;
      if (this.open && this.open.work + share > this.submissionWork) this.submit();
      if (!this.open) {
        const encoder = this.device.createCommandEncoder();
        this.open = { encoder, pass: encoder.beginComputePass(), dispatches: 0, work: 0 };
      }
      const at = this.open.dispatches++ * PARAMS_BYTES;
      program.params.forEach(({ name, float }, i) => {
        const value = name === "firstGroup" ? first : parameter(program, args, name);
        if (float) this.params.setFloat32(at + 4 * i, value, true);
        else this.params.setUint32(at + 4 * i, value, true);
      });
      this.open.work += share;
      this.open.pass.setPipeline(program.pipeline);
      this.open.pass.setBindGroup(0, bindGroup, [at]);
      this.open.pass.dispatchWorkgroups(count);
      if (this.open.dispatches === DISPATCHES_PER_SUBMISSION) this.submit();
    }
  }

  submit(): void {
    if (!this.open) return;
    const { encoder, pass, dispatches } = this.open;
    this.open = undefined;
    pass.end();
    this.device.queue.writeBuffer(this.uniforms, 0, this.params.buffer, 0, dispatches * PARAMS_BYTES);
    this.device.queue.submit([encoder.finish()]);
  }

  forgetBindGroups(): void {
    this.bindGroups.clear();
  }

  bindGroup(program: Program, args: Arguments): GPUBindGroup {
    const buffers = program.storage.map(({ name, type }) => {
      const value = args[name];
      if (typeof value !== "object") throw new Error(`The ${program.name} kernel was given no buffer for ${name}.`);
      if (!isTensor(value)) return value ?? this.placeholder;
      if (value.type === type) return value.buffer;
      throw new TypeError(`The ${program.name} kernel takes ${type} for ${name}, not ${value.type}.`);
    });
    const key = [program, ...buffers].map((item) => this.id(item)).join();
    let group = this.bindGroups.get(key);
    if (!group) {
      group = this.device.createBindGroup({
        layout: program.layout,
        entries: [
          { binding: 0, resource: { buffer: this.uniforms, size: PARAMS_BYTES } },
          ...buffers.map((buffer, i) => ({ binding: i + 1, resource: { buffer } })),
        ],
      });
      this.bindGroups.set(key, group);
    }
    return group;
  }

  private id(item: object): number {
    const id = this.ids.get(item) ?? this.idCount++;
    this.ids.set(item, id);
    return id;
  }
}

function parameter(program: Program, args: Arguments, name: string): number {
  const direct = args[name];
  if (typeof direct === "number" || typeof direct === "boolean") return Number(direct);
  const owner = args[name.slice(0, -"Offset".length)];
  if (owner === null) return 0;
  if (isTensor(owner) && name.endsWith("Offset")) return owner.offset;
  if (isTensor(owner) && name.endsWith("Stride")) return owner.stride;
  throw new Error(`The ${program.name} kernel was given no value for ${name}.`);
}
