export interface Entry {
  readonly name: string;
  readonly kind: "i8" | "u4" | "f16" | "f32";
  readonly shape: readonly number[];
  readonly shard: number;
  readonly off: number;
  readonly bytes: number;
}

export interface FileRecord {
  readonly name: string;
  readonly bytes: number;
  readonly sha256: string;
}

export interface Manifest {
  readonly format: string;
  readonly version?: number;
  readonly shards: number;
  readonly entries: readonly Entry[];
  /** The shards. */
  readonly files: readonly FileRecord[];
  /** Configs, tokenizer and licences. */
  readonly assets?: readonly FileRecord[];
  /** An adapter's rank blocks, by layer. */
  readonly blocks?: Readonly<Record<string, readonly { start: number; end: number }[]>>;
  readonly merged?: string;
  readonly trigger_words?: readonly string[];
  /** A base model's settings. */
  readonly model?: unknown;
}

export const MANIFEST = "manifest.json";
export const TOKENIZER_FILES = ["tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json"] as const;
const VERSION = 1;

export function checkFormat(label: string, file: { format?: string; version?: number }, format: string): void {
  if (file?.format !== format) throw new Error(`${label} is not a ${format} file.`);
  if ((file.version ?? 1) > VERSION) {
    throw new Error(
      `${label} is ${format} version ${file.version}, and this runtime reads up to ${VERSION}. ` +
        "Use the webpack-lora.js that was built with it.",
    );
  }
}
