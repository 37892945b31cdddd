// What the packer says of any language model. Version 1 of the format has only the keys that are not optional, and `rope_pairs`.

export interface AttentionSettings {
  readonly kv_heads: number;
  readonly head_dim: number;
  /** Radians for each position, one a pair, with any scaling applied. Pairs past the last do not turn. */
  readonly rope_frequencies: readonly number[];
  readonly rope_pairs?: "adjacent" | "halves";
  /** Multiplies the sines and cosines. */
  readonly rope_scale?: number;
  /** LongRoPE: all of a text that has more tokens than `after` turns by these frequencies instead. */
  readonly long_rope?: { readonly after: number; readonly frequencies: readonly number[] };
  /** How many tokens each one sees, itself among them. */
  readonly window?: number;
  /** In place of head_dim ** -0.5. */
  readonly attention_scale?: number;
  /** Scores are multiplied by 1 + beta * log(1 + floor(position / every)). */
  readonly query_growth?: { readonly beta: number; readonly every: number };
}

export interface ModelConfig extends AttentionSettings {
  readonly layers: number;
  readonly vocabulary: number;
  readonly eps: number;
  readonly context: number;
  readonly tied: boolean;
  /** The module that holds all but the head, if it is not the usual one. */
  readonly body?: string;
  /** How each kind of layer differs from the settings above, and each layer's kind. */
  readonly kinds?: readonly Partial<AttentionSettings>[];
  readonly layer_kinds?: readonly number[];
  /** Whether RMS norms multiply by 1 + weight. */
  readonly norm_plus_one?: boolean;
  readonly embedding_scale?: number;
  readonly logit_scale?: number;
  /** Logits become cap * tanh(logit / cap). */
  readonly logit_cap?: number;
}

/** One for each layer. */
export function attentionSettings(config: ModelConfig): AttentionSettings[] {
  const kinds = (config.kinds ?? [{}]).map((kind) => ({ ...config, ...kind }));
  return Array.from({ length: config.layers }, (_, i) => kinds[config.layer_kinds?.[i] ?? 0] as AttentionSettings);
}
