import { Template } from "@huggingface/jinja";
import type { ElementType } from "./tensor.ts";
import { COMPUTE_STAGE } from "./usage.ts";

/** WGSL with Jinja tags. Unrolling is done here because software drivers keep indexed arrays in memory. */
export interface Kernel {
  readonly name: string;
  readonly source: string;
  /** The op of which it is a variant. If a browser cannot compile it, another variant of that op takes over. */
  readonly op?: string;
  /** The element type of the tensors that each binding takes. For a binding `x` it is otherwise the define `xType`, or f32. */
  readonly types?: Readonly<Record<string, ElementType>>;
}

/** The values of a kernel's Jinja variables. Each set of them is compiled once. */
export type Defines = Readonly<Record<string, number | boolean | string>>;

export interface Launch {
  readonly kernel: Kernel;
  readonly defines: Defines;
  readonly groups: number;
}

/** A compiled kernel, with the interface that its source declares. */
export interface Program {
  readonly name: string;
  readonly pipeline: GPUComputePipeline;
  readonly layout: GPUBindGroupLayout;
  /** The storage bindings, from binding 1 on. */
  readonly storage: readonly Binding[];
  /** The first is `firstGroup`. */
  readonly params: readonly Parameter[];
}

export interface Binding {
  readonly name: string;
  readonly type: ElementType;
}

export interface Parameter {
  readonly name: string;
  readonly float: boolean;
  /** The argument that it is a field of, if its name is such as `xOffset`. */
  readonly tensor: string | undefined;
  readonly field: "offset" | "stride" | undefined;
}

/** The size of one dispatch's `Params`, which is also the alignment that WebGPU asks of it. */
export const PARAMS_BYTES = 256;

const DIRECTIVE = /^(enable |diagnostic\().*/gm;
const FLOAT16 = /\b(f16|vec[234]h|mat[234]x[234]h)\b/;
const PRELUDE = `
@group(0) @binding(0) var<uniform> p: Params;
struct Invocation {
  @builtin(workgroup_id) group: vec3u,
  @builtin(local_invocation_index) thread: u32,
}
// Long work is cut into several dispatches.
fn groupIndex(at: Invocation) -> u32 { return p.firstGroup + at.group.x; }
`;

export function compile(device: GPUDevice, kernel: Kernel, defines: Defines): Program {
  const body = new Template(kernel.source).render(defines).replace("struct Params {", "$& firstGroup: u32,");
  const bare = body.replaceAll(/\/\/.*/g, "");
  // A kernel is made of fragments, and WGSL wants their directives first.
  const directives = [...(FLOAT16.test(bare) ? ["enable f16;"] : []), ...(body.match(DIRECTIVE) ?? [])];
  const code = directives.join("") + PRELUDE + body.replaceAll(DIRECTIVE, "");
  const storage = [...bare.matchAll(/@binding\((\d+)\) var<storage(, read_write)?> (\w+)/g)].sort(
    (a, b) => Number(a[1]) - Number(b[1]),
  );
  const fields = (/struct Params \{([^}]*)\}/.exec(bare)?.[1] ?? "").matchAll(/(\w+): (u32|f32)/g);
  const layout = device.createBindGroupLayout({
    entries: [
      { binding: 0, visibility: COMPUTE_STAGE, buffer: { type: "uniform", hasDynamicOffset: true } },
      ...storage.map(([, binding, written]) => ({
        binding: Number(binding),
        visibility: COMPUTE_STAGE,
        buffer: { type: written ? ("storage" as const) : ("read-only-storage" as const) },
      })),
    ],
  });
  const pipeline = device.createComputePipeline({
    label: kernel.name,
    layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
    compute: { module: device.createShaderModule({ label: kernel.name, code }) },
  });
  return {
    name: kernel.name,
    pipeline,
    layout,
    storage: storage.map(([, , , name = ""]) => ({
      name,
      type: kernel.types?.[name] ?? (defines[`${name}Type`] as ElementType | undefined) ?? "f32",
    })),
    params: [...fields].map(([, name = "", type]) => {
      const [, tensor, field] = /^(.+)(Offset|Stride)$/.exec(name) ?? [];
      return { name, float: type === "f32", tensor, field: field?.toLowerCase() as Parameter["field"] };
    }),
  };
}
