// Between trained factors and the lora-i8 format, so that a result runs without the converter's download.
import { roundUp } from "../gpu/tensor.ts";
import { readAdapter } from "../model/adapters.ts";
import type { Layers } from "../model/layers.ts";
import { type Files, FOLDER_PREFIX, type OwnAdapter, PEFT_FOLDER } from "../own/adapter.ts";
import { SNORM } from "../schemes/scheme.ts";
import { sha256 } from "../support/checksums.ts";
import type { Folder } from "../weights/folder.ts";
import { type Entry, type FileRecord, FORMATS, MANIFEST } from "../weights/manifest.ts";
import { EntryReader } from "../weights/reader.ts";
import type { Factors, LayerFactors } from "./factors.ts";
import { PEFT_FILES, readPeftFiles } from "./peft-files.ts";

export const ALIGNMENT = 256;
const SHARD = "shard_000.bin";
const DEFAULT_NAME = "trained";

function roundHalfToEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 ? rounded - 1 : rounded;
}

/** With the packer's own arithmetic, so that a result which is saved and added again has the same shard. */
function quantised(values: Float32Array, rows: number, scale: number): { steps: Int8Array; scales: Float32Array } {
  const cols = values.length / rows;
  const sizes = Float32Array.from({ length: rows }, (_, row) =>
    values.subarray(row * cols, (row + 1) * cols).reduce((largest, value) => Math.max(largest, Math.abs(value)), 0),
  );
  const units = sizes.map((size) => size / SNORM);
  const steps = Int8Array.from(values, (value, i) => {
    const step = roundHalfToEven(Math.fround(value / (units[Math.floor(i / cols)] || 1)));
    return Math.max(-SNORM, Math.min(step, SNORM));
  });
  return { steps, scales: units.map((unit) => unit * scale) };
}

const dequantised = (steps: Int8Array, scales: Float32Array): Float32Array =>
  Float32Array.from(steps, (step, i) => step * (scales[Math.floor(i / (steps.length / scales.length))] as number));

async function recordOf(name: string, file: Blob): Promise<FileRecord> {
  return { name, bytes: file.size, sha256: await sha256(new Uint8Array(await file.arrayBuffer())) };
}

/** `peft` goes along among its assets, to be saved or trained further. */
export async function packTrained(factors: Factors, peft: Files): Promise<OwnAdapter> {
  const entries: Entry[] = [];
  const pieces: ArrayBufferView[] = [];
  let off = 0;
  const add = (name: string, kind: string, values: ArrayBufferView, shape: number[]) => {
    const bytes = values.byteLength;
    entries.push({ name, kind, shape, shard: 0, off, bytes });
    pieces.push(values, new Uint8Array(roundUp(bytes, ALIGNMENT) - bytes));
    off += roundUp(bytes, ALIGNMENT);
  };
  const addFactor = (name: string, values: Float32Array, rows: number, scale: number) => {
    const { steps, scales } = quantised(values, rows, scale);
    add(`${name}.q`, "i8", steps, [rows, values.length / rows]);
    add(`${name}.s`, "f32", scales, [rows]);
  };
  for (const [layer, { rank, alpha, down, up }] of [...factors].sort(([a], [b]) => (`${a}.` < `${b}.` ? -1 : 1))) {
    addFactor(`${layer}.lora_A`, down, rank, alpha / rank);
    addFactor(`${layer}.lora_B`, up, up.length / rank, 1);
  }
  // Nothing follows the last entry, so it has no padding.
  const shard = new Blob(pieces.slice(0, -1) as BlobPart[]);
  const assets = [...peft].map(([name, file]) => [PEFT_FOLDER + name, file] as const);
  const manifest = {
    format: FORMATS.adapter,
    rank: Math.max(...[...factors.values()].map(({ rank }) => rank)),
    base: FOLDER_PREFIX.slice(0, -1),
    merged: FOLDER_PREFIX + DEFAULT_NAME,
    shards: 1,
    entries,
    version: 1,
    files: [await recordOf(SHARD, shard)],
    assets: await Promise.all(assets.map(([name, file]) => recordOf(name, file))),
  };
  const files = new Map([[MANIFEST, new Blob([JSON.stringify(manifest)])], [SHARD, shard], ...assets]);
  return { name: DEFAULT_NAME, files, blocks: 1, triggerWords: [] };
}

/** An adapter's factors, to go on from: in float32 if it was trained here, and else as they were rounded. */
export async function unpackFactors(
  name: string,
  folder: Folder,
  base: Layers,
  signal?: AbortSignal,
): Promise<Factors> {
  if (folder.manifest.assets?.some((asset) => asset.name.startsWith(PEFT_FOLDER))) {
    const read = async (file: string) => new Blob([await folder.read(folder.asset(PEFT_FOLDER + file), { signal })]);
    return readPeftFiles(await read(PEFT_FILES.config), await read(PEFT_FILES.weights));
  }
  const factors = new Map<string, LayerFactors>();
  for (const [layer, packed] of await readAdapter(new EntryReader(folder, { signal }), base)) {
    if (packed.gain || packed.bias) {
      throw new Error(`Training cannot go on from ${name}, because it has DoRA's magnitudes or trained biases.`);
    }
    const [down, up] = [dequantised(packed.down, packed.downScales), dequantised(packed.up, packed.upScales)];
    factors.set(layer, { rank: packed.rank, alpha: packed.rank, down, up });
  }
  return factors;
}
