export interface Entry {
  readonly name: string;
  readonly kind: string;
  /** On the first entry of a quantised matrix. */
  readonly scheme?: string;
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
  /** The embeddings and heads whose rows an adapter changes. */
  readonly token_rows?: Readonly<Record<string, { base_shape?: readonly number[]; size?: number; same_as?: string }>>;
  /** The modules of each part of a base that is fetched only when it is needed, and those parts that it lacks. */
  readonly on_demand?: Readonly<Record<string, readonly string[]>>;
  readonly left_out?: readonly string[];
  /** How a base was rounded. An adapter whose update includes that rounding has the same as `base_` keys. */
  readonly quant?: string;
  readonly calibration?: { readonly inputs: string } | null;
  readonly base_quant?: string | null;
  readonly base_calibration?: string | null;
  readonly merged?: string;
  readonly trigger_words?: readonly string[];
  readonly family?: string;
  /** A base's name on Hugging Face. */
  readonly repo?: string | null;
  /** A base model's config, which only its family can read. */
  readonly model?: unknown;
}

export const MANIFEST = "manifest.json";
export const TOKENIZER_FILES = ["tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json"] as const;
export const FORMATS = { site: "webpack-lora-site", base: "web-weights", adapter: "lora-i8" } as const;
export type Format = (typeof FORMATS)[keyof typeof FORMATS];
export const NEWEST_VERSIONS: Readonly<Record<Format, number>> = {
  [FORMATS.site]: 1,
  [FORMATS.base]: 3,
  [FORMATS.adapter]: 2,
};
/** The first manifests named no schemes. These were the only two. */
export const UNNAMED_SCHEMES: Readonly<Record<string, string>> = { i8: "int8", u4: "int4" };

/** The scheme of the matrix that this entry begins. It is undefined for any other entry. */
export const schemeOf = ({ name, kind, scheme }: Entry): string | undefined =>
  scheme ?? (name.endsWith(".q") ? (UNNAMED_SCHEMES[kind] ?? kind) : undefined);

export function checkFormat(label: string, file: { format?: string; version?: number }, format: Format): void {
  if (file?.format !== format) throw new Error(`${label} is not a ${format} file.`);
  if ((file.version ?? 1) > NEWEST_VERSIONS[format]) {
    throw new Error(
      `${label} is ${format} version ${file.version}, and this runtime reads up to ${NEWEST_VERSIONS[format]}. ` +
        "Use the webpack-lora.js that was built with it.",
    );
  }
}

export const parseJson = <T>(bytes: Uint8Array): T => JSON.parse(new TextDecoder().decode(bytes)) as T;

/** Of a folder whose files are at hand. It rejects if there is none. */
export const manifestIn = (files: ReadonlyMap<string, Blob>): Promise<Manifest> =>
  new Response(files.get(MANIFEST)).json();
