// Trained factors as PEFT saves them.
import type { Factors, LayerFactors } from "./factors.ts";

export const PEFT_FILES = { config: "adapter_config.json", weights: "adapter_model.safetensors" } as const;

interface PeftConfig {
  readonly r: number;
  readonly lora_alpha: number;
  readonly alpha_pattern: Readonly<Record<string, number>>;
}

type Header = Record<string, { dtype: string; shape: number[]; data_offsets: [number, number] }>;

const tensorName = (layer: string, factor: "A" | "B") => `base_model.model.${layer}.lora_${factor}.weight`;
const DOWN_NAME = /^base_model\.model\.(.+)\.lora_A\.weight$/;
const LENGTH_BYTES = 8;
const SETTINGS_KEY = "webpack_lora_settings";

function safetensors(factors: Factors, settings: About["settings"]): Blob {
  const header: Header = {};
  const arrays: Float32Array[] = [];
  let end = 0;
  const add = (name: string, values: Float32Array, shape: number[]) => {
    header[name] = { dtype: "F32", shape, data_offsets: [end, end + values.byteLength] };
    arrays.push(values);
    end += values.byteLength;
  };
  for (const [layer, { rank, down, up }] of factors) {
    add(tensorName(layer, "A"), down, [rank, down.length / rank]);
    add(tensorName(layer, "B"), up, [up.length / rank, rank]);
  }
  const recorded = Object.keys(settings).length ? { [SETTINGS_KEY]: JSON.stringify(settings) } : {};
  const json = new TextEncoder().encode(JSON.stringify({ __metadata__: { format: "pt", ...recorded }, ...header }));
  const padding = " ".repeat(-json.length & 7);
  return new Blob([BigUint64Array.of(BigInt(json.length + padding.length)), json, padding, ...arrays] as BlobPart[]);
}

export interface About {
  /** The base's name on Hugging Face. */
  readonly base: string | null;
  readonly task: string | null;
  readonly targets: readonly string[];
  /** Those of the site that it was trained under. They go in the header, since PEFT warns of unknown keys in its config. */
  readonly settings: Readonly<Record<string, unknown>>;
}

export function peftFiles(factors: Factors, { base, task, targets, settings }: About): Map<string, Blob> {
  const [first] = factors.values() as Iterable<LayerFactors> as [LayerFactors];
  const unlikeFirst = (key: "rank" | "alpha") =>
    Object.fromEntries([...factors].flatMap(([layer, own]) => (own[key] === first[key] ? [] : [[layer, own[key]]])));
  const config = {
    peft_type: "LORA",
    task_type: task,
    base_model_name_or_path: base,
    r: first.rank,
    lora_alpha: first.alpha,
    rank_pattern: unlikeFirst("rank"),
    alpha_pattern: unlikeFirst("alpha"),
    target_modules: targets,
    lora_dropout: 0,
    bias: "none",
    inference_mode: true,
  };
  return new Map([
    [PEFT_FILES.config, new Blob([`${JSON.stringify(config, null, 2)}\n`])],
    [PEFT_FILES.weights, safetensors(factors, settings)],
  ]);
}

/** Reads only what `peftFiles` or the packer wrote. Other trainers' files are the packer's job. */
export async function readPeftFiles(config: Blob, weights: Blob): Promise<Factors> {
  const settings: PeftConfig = JSON.parse(await config.text());
  const bytes = await weights.arrayBuffer();
  const start = LENGTH_BYTES + Number(new DataView(bytes).getBigUint64(0, true));
  const header: Header = JSON.parse(new TextDecoder().decode(bytes.slice(LENGTH_BYTES, start)));
  const read = (name: string) => {
    const [from = 0, to = 0] = header[name]?.data_offsets ?? [];
    return new Float32Array(bytes.slice(start + from, start + to));
  };
  const factors = new Map<string, LayerFactors>();
  for (const [name, { shape }] of Object.entries(header)) {
    const layer = DOWN_NAME.exec(name)?.[1];
    if (!layer) continue;
    const alpha = settings.alpha_pattern[layer] ?? settings.lora_alpha;
    factors.set(layer, { rank: shape[0] ?? 0, alpha, down: read(name), up: read(tensorName(layer, "B")) });
  }
  return factors;
}
