import type { Capabilities } from "../../gpu/capabilities.ts";
import type { Arguments } from "../../gpu/commands.ts";
import type { Gpu } from "../../gpu/gpu.ts";
import type { Defines } from "../../gpu/program.ts";
import { ceilDiv, type ElementType, roundUp, type Tensor } from "../../gpu/tensor.ts";
import { precisionOf } from "../../tuning/precision.ts";
import { chosenVariant, type VariantSet } from "../../tuning/tunable.ts";
import { boundedInputType, MATMUL } from "../matmul/variants.ts";
import addDot from "../shared/add-dot.wgsl";
import nearestFloat16 from "../shared/nearest-float16.wgsl";
import common from "./attention.wgsl";
import registersBody from "./attention-registers.wgsl";
import splitBody from "./attention-split.wgsl";
import tiledBody from "./attention-tiled.wgsl";

const shared = nearestFloat16 + common;
const REGISTERS = { name: "attention-registers", op: "attention", source: shared + registersBody };
// It runs where the matmul that swaps in the same way has won, and that gives way if a browser refuses this.
const SHUFFLE = { ...REGISTERS, op: "matmul" };
const TILED = { name: "attention-tiled", op: "attention", source: addDot + shared + tiledBody };
const SPLIT = { name: "attention-split", op: "attention", source: addDot + shared + splitBody };

/** The number is that of the queries that a workgroup takes. */
export type AttentionVariant = "registers" | `tiles-${32 | 64}${"" | "-float16"}`;
export const ATTENTION: VariantSet<AttentionVariant> = { name: "attention", portable: "registers" };
export const DEFINITION = [REGISTERS, TILED, SPLIT];

export function attentionCandidates({ float16, largeWorkgroupMemory }: Capabilities): AttentionVariant[] {
  const tiles = largeWorkgroupMemory ? (["tiles-32", "tiles-64"] as const) : (["tiles-32"] as const);
  return ["registers", ...tiles, ...(float16 ? tiles.map((name) => `${name}-float16` as const) : [])];
}

/** The widest head whose values fit in the 16 KiB of workgroup memory that every GPU has. */
const WIDEST_TILED_HEAD = 768;
/** Less work than this is done sooner than the larger kernel in registers is compiled. Fewer queries would not fill its workgroups. */
const LONG = { minWork: 2 ** 27, minQueries: 32 };
const KEYS_AT_ONCE = 64;
const MAX_SPLITS = 32;

/** Each row has `headDim` running sums, and WebKit allows all of a function's variables 8,192 bytes. */
const rowsInRegisters = (headDim: number): number => (headDim <= 384 ? 4 : headDim <= 768 ? 2 : 1);

/** For queries, keys and values, which follow a norm and so are bounded. */
export const attentionType = (gpu: Gpu): ElementType =>
  [chosenVariant(gpu, ATTENTION), chosenVariant(gpu, MATMUL)].map(precisionOf).includes("float16") ? "f16" : "f32";

export interface Attention {
  readonly headDim: number;
  /** Makes it causal: the first query stands at this position, and none sees a later key. */
  readonly position?: number;
  /** A causal query sees only this many keys, its own among them. Key i is then in row i % k.rows. */
  readonly window?: number | undefined;
  /** Of the scores, in place of headDim ** -0.5. */
  readonly scale?: number | undefined;
  readonly into?: Tensor | undefined;
}

/** A mixture of values is as bounded as they are, so it can have the type that the next matmul takes. */
export const attentionOutput = (gpu: Gpu, q: Tensor, valueType: ElementType): Tensor =>
  gpu.empty(q.rows, q.cols, { type: valueType === "f16" ? boundedInputType(gpu, q.rows) : "f32" });

/** q: [queries, heads * headDim]; k, v: [keys, keyHeads * headDim]. All three have one type. */
export function attention(gpu: Gpu, q: Tensor, k: Tensor, v: Tensor, options: Attention): Tensor {
  const { headDim, position, window, scale = headDim ** -0.5 } = options;
  const out = options.into ?? attentionOutput(gpu, q, v.type);
  const heads = q.cols / headDim;
  const aligned = [headDim, q.offset, k.offset, v.offset].every((value) => value % 4 === 0);
  const types = { qType: k.type, kType: k.type, vType: k.type, outType: out.type };
  const defines = { headDim, aligned, ...types, ...(window && { windowed: true }) };
  const firstLimit = position === undefined ? k.rows : position + 1;
  const keys = window ? firstLimit + q.rows - 1 : k.rows;
  const maxSeen = Math.min(keys, window ?? keys);
  const args = {
    queries: q.rows,
    heads,
    headsPerKeyHead: q.cols / k.cols,
    scale,
    keys,
    firstLimit,
    window: maxSeen,
    keyRows: k.rows,
    splits: 1,
    keysPerSplit: 0,
    q,
    k,
    v,
    out,
  };
  const work = 4 * q.rows * maxSeen * q.cols;
  const variant = chosenVariant(gpu, ATTENTION);
  if (variant === "registers" || headDim > WIDEST_TILED_HEAD) {
    attendInRegisters(gpu, defines, args, work);
  } else if (q.rows === 1) {
    attendInSplits(gpu, defines, args, Math.min(firstLimit, maxSeen));
  } else {
    const down = variant.startsWith("tiles-64") && headDim <= 128 && q.rows > 32 ? 16 : 8;
    const tileRows = q.rows <= 8 ? 1 : headDim > 128 ? 2 : 4;
    const float16 = precisionOf(variant) === "float16" && k.type === "f16";
    gpu.run(TILED, { ...defines, down, tileRows, float16 }, args, heads * ceilDiv(q.rows, down * tileRows), work);
  }
  return out;
}

function attendInRegisters(
  gpu: Gpu,
  defines: Defines & { headDim: number },
  args: Arguments & { heads: number; queries: number },
  work: number,
): void {
  const [{ heads, queries }, { headDim }] = [args, defines];
  const long = work >= LONG.minWork && queries >= LONG.minQueries;
  const sharing = long && chosenVariant(gpu, MATMUL) === "subgroup-shuffle";
  // Lavapipe runs eight threads at once. One query has so few heads that eight to a workgroup would leave a core idle.
  const threads = queries === 1 ? 4 : 8;
  const tileRows = queries === 1 || (gpu.tuning.compactKernels && !long) ? 1 : rowsInRegisters(headDim);
  const tiles = ceilDiv(queries, tileRows);
  const groups = long ? heads * ceilDiv(tiles, threads) : ceilDiv(heads * tiles, threads);
  gpu.run(sharing ? SHUFFLE : REGISTERS, { ...defines, long, sharing, threads, tileRows }, args, groups, work);
}

function attendInSplits(
  gpu: Gpu,
  defines: Defines & { headDim: number },
  args: Arguments & { heads: number },
  keys: number,
): void {
  const [{ heads }, { headDim }] = [args, defines];
  const keysPerSplit = roundUp(keys / MAX_SPLITS, KEYS_AT_ONCE);
  const splits = ceilDiv(keys, keysPerSplit);
  gpu.scope(() => {
    // It has room for the most splits, so that every step of a reply takes the same buffer.
    const all = { ...args, splits, keysPerSplit, results: gpu.empty(heads * MAX_SPLITS, 4 + headDim) };
    gpu.run(SPLIT, { ...defines, joining: false }, all, heads * splits, 4 * keys * heads * headDim);
    gpu.run(SPLIT, { ...defines, joining: true }, { ...all, q: null, k: null, v: null }, heads);
  });
}
