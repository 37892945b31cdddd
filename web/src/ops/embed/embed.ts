import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Kernel } from "../../gpu/program.ts";
import { ceilDiv, type Tensor } from "../../gpu/tensor.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import weights from "../../schemes/matrix.wgsl";
import type { Linear } from "../matmul/linear.ts";
import source from "./embed.wgsl";
import loraSource from "./embed-lora.wgsl";

const EMBED = { name: "embed", source: weights + source };
const EMBED_LORA = { name: "embed-lora", source: weights + loraSource };

export function embed(gpu: Gpu, { matrix: table, lora }: Linear, tokens: readonly number[]): Tensor {
  const unknown = tokens.find((id) => !(id >= 0 && id < table.rows));
  if (unknown !== undefined) throw new Error(`Token ${unknown} is not among the model's ${table.rows} embeddings.`);
  return gpu.scope(() => {
    const ids = gpu.empty(1, tokens.length);
    gpu.write(ids.buffer, 0, Uint32Array.from(tokens));
    const out = gpu.empty(tokens.length, table.cols);
    const eachPart = (kernel: Kernel, { kind, vec4s, parts }: Matrix, more: Arguments = {}) => {
      for (const { buffer, firstRow, rows } of parts) {
        const args = { tokens: tokens.length, vec4s, partRows: rows, firstRow, w: buffer, ids, out, ...more };
        gpu.run(kernel, { kind }, args, ceilDiv(tokens.length * vec4s, 64));
      }
    };
    eachPart(EMBED, table);
    if (lora) eachPart(EMBED_LORA, lora.down, { rank: lora.down.rows, up: lora.up });
    // So that turning an adapter on compiles nothing.
    else gpu.compiled(EMBED_LORA, { kind: "i8" });
    return out;
  });
}
