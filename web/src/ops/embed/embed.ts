import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Kernel } from "../../gpu/program.ts";
import { ceilDiv, isTensor, type Tensor } from "../../gpu/tensor.ts";
import { INT8 } from "../../schemes/int8.ts";
import type { Matrix } from "../../schemes/matrix.ts";
import { DECODERS } from "../../schemes/registry.ts";
import { clear } from "../elementwise/elementwise.ts";
import source from "./embed.wgsl";
import loraSource from "./embed-lora.wgsl";
import rowsSource from "./embed-rows.wgsl";
import type { TokenLayer } from "./token-rows.ts";

const EMBED = { name: "embed", source: DECODERS + source, types: { ids: "u32" } } as const;
const EMBED_LORA = { name: "embed-lora", source: DECODERS + loraSource, types: { ids: "u32" } } as const;
const EMBED_ROWS = { name: "embed-rows", source: DECODERS + rowsSource, types: { ids: "u32", rowIds: "u32" } } as const;

/** Ids on the host, or one row of them on the GPU. */
export type Tokens = readonly number[] | Tensor;

function known(tokens: readonly number[], words: number): readonly number[] {
  const unknown = tokens.find((id) => !(id >= 0 && id < words));
  if (unknown !== undefined) throw new Error(`Token ${unknown} is not among the model's ${words} embeddings.`);
  return tokens;
}

function uploadIds(gpu: Gpu, tokens: readonly number[]): Tensor {
  const ids = gpu.empty(1, tokens.length, { type: "u32" });
  gpu.write(ids.buffer, 0, Uint32Array.from(tokens));
  return ids;
}

export function embed(gpu: Gpu, { matrix: table, lora, tokenRows }: TokenLayer, tokens: Tokens): Tensor {
  return gpu.scope(() => {
    const { excerpt } = table;
    const words = excerpt?.of ?? table.rows;
    const ids = isTensor(tokens) ? tokens : uploadIds(gpu, known(tokens, tokenRows?.vocabulary ?? words));
    // Only the base's rows have moved. An adapter's still go by their tokens.
    const places = excerpt && !isTensor(tokens) ? tokens.map((id) => excerpt.ids.indexOf(id)) : undefined;
    const out = gpu.empty(ids.cols, table.cols);
    const eachPart = (kernel: Kernel, { vec4s, parts }: Matrix, more: Arguments = {}) => {
      for (const { scheme, buffer, firstRow, rows } of parts) {
        const args = { tokens: ids.cols, vec4s, partRows: rows, firstRow, w: buffer, ids, out, ...more };
        gpu.run(kernel, { scheme: scheme.name }, args, ceilDiv(ids.cols * vec4s, 64));
      }
    };
    if (tokenRows) clear(gpu, out);
    eachPart(EMBED, table, places && { ids: uploadIds(gpu, places) });
    for (const { matrix, rowIds } of tokenRows?.adapters ?? []) eachPart(EMBED_ROWS, matrix, { rowIds });
    if (lora) eachPart(EMBED_LORA, lora.down, { words, rank: lora.down.rows, up: lora.up });
    // So that turning an adapter on compiles nothing.
    else gpu.compiled(EMBED_LORA, { scheme: INT8.name });
    return out;
  });
}
