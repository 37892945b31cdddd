import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Kernel } from "../../gpu/program.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import { INT8 } from "../../schemes/int8.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import { DECODERS } from "../../schemes/registry.ts";
import type { Linear } from "../matmul/linear.ts";
import source from "./embed.wgsl";
import loraSource from "./embed-lora.wgsl";

const EMBED = { name: "embed", source: DECODERS + source, types: { ids: "u32" } } as const;
const EMBED_LORA = { name: "embed-lora", source: DECODERS + loraSource, types: { ids: "u32" } } as const;

export function embed(gpu: Gpu, { matrix: table, lora }: Linear, tokens: readonly number[]): Tensor {
  const unknown = tokens.find((id) => !(id >= 0 && id < table.rows));
  if (unknown !== undefined) throw new Error(`Token ${unknown} is not among the model's ${table.rows} embeddings.`);
  return gpu.scope(() => {
    const ids = gpu.empty(1, tokens.length, { type: "u32" });
    gpu.write(ids.buffer, 0, Uint32Array.from(tokens));
    const out = gpu.empty(tokens.length, table.cols);
    const eachPart = (kernel: Kernel, { scheme, vec4s, parts }: Matrix, more: Arguments = {}) => {
      for (const { buffer, firstRow, rows } of parts) {
        const args = { tokens: tokens.length, vec4s, partRows: rows, firstRow, w: buffer, ids, out, ...more };
        gpu.run(kernel, { scheme: scheme.name }, args, ceilDiv(tokens.length * vec4s, 64));
      }
    };
    eachPart(EMBED, table);
    if (lora) eachPart(EMBED_LORA, lora.down, { rank: lora.down.rows, up: lora.up });
    // So that turning an adapter on compiles nothing.
    else gpu.compiled(EMBED_LORA, { scheme: INT8.name });
    return out;
  });
}
