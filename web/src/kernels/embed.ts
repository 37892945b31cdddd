import type { Gpu } from "../gpu/gpu.ts";
import { ceilDiv, type Tensor } from "../gpu/tensor.ts";
import source from "./embed.wgsl";
import type { Matrix } from "./matrix.ts";
import weights from "./matrix.wgsl";

const EMBED = { name: "embed", source: weights + source };

export function embed(gpu: Gpu, table: Matrix, tokens: readonly number[]): Tensor {
  const unknown = tokens.find((id) => !(id >= 0 && id < table.rows));
  if (unknown !== undefined) throw new Error(`Token ${unknown} is not among the model's ${table.rows} embeddings.`);
  return gpu.scope(() => {
    const ids = gpu.empty(1, tokens.length);
    gpu.write(ids.buffer, 0, Uint32Array.from(tokens));
    const out = gpu.empty(tokens.length, table.cols);
    const { kind, quads } = table;
    for (const { buffer, firstRow, rows } of table.parts) {
      const args = { tokens: tokens.length, quads, partRows: rows, firstRow, w: buffer, ids, out };
      gpu.run(EMBED, { kind }, args, ceilDiv(tokens.length * quads, 64));
    }
    return out;
  });
}
