import type { Memory } from "./memory.ts";
import { type Binding, PARAMS_BYTES, type Parameter, type Program } from "./program.ts";
import { isTensor, runs, type Tensor } from "./tensor.ts";
import { COPY_DST, STORAGE, UNIFORM } from "./usage.ts";

/**
 * A kernel's arguments, by their names in its source. A tensor `x` also supplies the parameters `xOffset` and
 * `xStride`. A binding that is null must not be read.
 */
export type Arguments = Readonly<Record<string, Tensor | GPUBuffer | number | boolean | null>>;

/** Only a whole pass can be timed, so each dispatch has its own while a profiler is timing. */
export interface Profiler {
  /** `share` is the part of the kernel's work that this dispatch does. */
  passFor(
    device: GPUDevice,
    launch: { name: string; args: Arguments; work: number },
    share: number,
  ): GPUComputePassDescriptor | undefined;
}

/** A bind group is found by its program, and then by each of its buffers in turn. */
interface BindGroupTree {
  readonly children: Map<Program | GPUBuffer, BindGroupTree>;
  group?: GPUBindGroup;
}

const DISPATCHES_PER_SUBMISSION = 256;
/** A submission costs the host as much as several dispatches do. */
const WORTH_SUBMITTING = { dispatches: 64, shareOfWork: 1 / 64 };
const MAX_GROUPS = 65535;

/** Batches dispatches into submissions, with all their parameters in one uniform buffer. */
export class Commands {
  private readonly params = new DataView(new ArrayBuffer(PARAMS_BYTES * DISPATCHES_PER_SUBMISSION));
  private readonly uniforms: GPUBuffer;
  private readonly placeholder: GPUBuffer;
  /** Every kernel that has a binding of this name shares it. It is raised for good by a value too large for float16. */
  private readonly overflowed: GPUBuffer;
  private readonly bindGroups: BindGroupTree = { children: new Map() };
  private open:
    | { encoder: GPUCommandEncoder; pass: GPUComputePassEncoder; dispatches: number; work: number }
    | undefined;

  constructor(
    private readonly device: GPUDevice,
    memory: Memory,
    private readonly tuning: { readonly submissionWork: number; readonly profiler?: Profiler },
  ) {
    this.uniforms = memory.create(this.params.byteLength, UNIFORM | COPY_DST);
    this.placeholder = memory.create(16, STORAGE);
    this.overflowed = memory.create(16, STORAGE);
  }

  /** `work` counts its floating-point operations, where they are many. */
  dispatch(program: Program, args: Arguments, groups: number, work: number): void {
    const { submissionWork, profiler } = this.tuning;
    const bindGroup = this.bindGroup(program, args);
    for (const { first, count } of runs(groups, Math.min(MAX_GROUPS, (groups * submissionWork) / work))) {
      const share = (work * count) / groups;
      if (this.open && this.open.work + share > submissionWork) this.submit();
      const timed = profiler?.passFor(this.device, { name: program.name, args, work }, count / groups);
      if (!this.open) {
        const encoder = this.device.createCommandEncoder();
        this.open = { encoder, pass: encoder.beginComputePass(timed ?? {}), dispatches: 0, work: 0 };
      } else if (timed) {
        this.open.pass.end();
        this.open.pass = this.open.encoder.beginComputePass(timed);
      }
      const at = this.open.dispatches++ * PARAMS_BYTES;
      program.params.forEach((param, i) => {
        const value = i === 0 ? first : valueFor(program, args, param);
        if (param.float) this.params.setFloat32(at + 4 * i, value, true);
        else this.params.setUint32(at + 4 * i, value, true);
      });
      this.open.work += share;
      this.open.pass.setPipeline(program.pipeline);
      this.open.pass.setBindGroup(0, bindGroup, [at]);
      this.open.pass.dispatchWorkgroups(count);
      if (this.open.dispatches === DISPATCHES_PER_SUBMISSION) this.submit();
    }
  }

  submitIfWorthwhile(): void {
    const { dispatches = 0, work = 0 } = this.open ?? {};
    if (
      dispatches >= WORTH_SUBMITTING.dispatches ||
      work >= WORTH_SUBMITTING.shareOfWork * this.tuning.submissionWork
    ) {
      this.submit();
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
    this.bindGroups.children.clear();
  }

  bindGroup(program: Program, args: Arguments): GPUBindGroup {
    let node = childOf(this.bindGroups, program);
    for (const binding of program.storage) node = childOf(node, this.bufferFor(program, args, binding));
    node.group ??= this.device.createBindGroup({
      layout: program.layout,
      entries: [
        { binding: 0, resource: { buffer: this.uniforms, size: PARAMS_BYTES } },
        ...program.storage.map((each, i) => ({
          binding: i + 1,
          resource: { buffer: this.bufferFor(program, args, each) },
        })),
      ],
    });
    return node.group;
  }

  private bufferFor(program: Program, args: Arguments, { name, type }: Binding): GPUBuffer {
    const value = name === "overflowed" ? this.overflowed : args[name];
    if (typeof value !== "object") throw new Error(`The ${program.name} kernel was given no buffer for ${name}.`);
    if (!isTensor(value)) return value ?? this.placeholder;
    if (value.type === type) return value.buffer;
    throw new TypeError(`The ${program.name} kernel takes ${type} for ${name}, not ${value.type}.`);
  }
}

function childOf({ children }: BindGroupTree, key: Program | GPUBuffer): BindGroupTree {
  let child = children.get(key);
  if (!child) {
    child = { children: new Map() };
    children.set(key, child);
  }
  return child;
}

function valueFor(program: Program, args: Arguments, { name, tensor, field }: Parameter): number {
  const given = args[tensor ?? name];
  if (typeof given === "number" || typeof given === "boolean") return Number(given);
  if (field && given === null) return 0;
  if (field && isTensor(given)) return given[field];
  throw new Error(`The ${program.name} kernel was given no value for ${name}.`);
}
