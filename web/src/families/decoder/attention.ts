// Causal self-attention, between its projections.
import { sliceCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { CachedRotation, KeysAndValues, Ops, Projected } from "../../ops/ops.ts";
import type { AttentionSettings, ModelConfig } from "./config.ts";
import { type CachePosition, skipping } from "./kv-cache.ts";

/** One layer of a model, and the tokens that are going through it. */
export interface LayerContext {
  readonly config: ModelConfig;
  readonly layer: number;
  readonly settings: AttentionSettings;
  readonly at: CachePosition;
  /** How many of the first tokens need only leave their keys and values, since nothing reads their output. */
  readonly unread: number;
}

export const readRows = (x: Tensor, { unread }: LayerContext): Tensor => sliceRows(x, unread, x.rows - unread);

export const normOf = ({ eps, norm_plus_one }: ModelConfig, weight: Tensor) => ({
  weight,
  eps,
  plusOne: norm_plus_one,
});

export type HeadOptions = Pick<CachedRotation, "norm" | "keyNorm" | "normsValues" | "gatedQueries"> & {
  /** Whether the queries, keys and values stay float32 on a device that uses float16. */
  readonly float32?: boolean;
};

export function rotationFor({ config, settings, at }: LayerContext, options: HeadOptions): CachedRotation {
  const { head_dim: headDim, rope_pairs: pairs = "halves" } = settings;
  return { angles: at.angles(settings), headDim, pairs, eps: config.eps, plusOne: config.norm_plus_one, ...options };
}

/** x has the queries, the keys and the values side by side. */
export function splitHeads(x: Tensor, { kv_heads, head_dim }: AttentionSettings): Projected {
  const width = kv_heads * head_dim;
  const keysAt = x.cols - 2 * width;
  return { q: sliceCols(x, 0, keysAt), k: sliceCols(x, keysAt, width), v: sliceCols(x, keysAt + width, width) };
}

/** Adds the tokens to the layer's cache, and attends for those that are read. */
export function selfAttention(
  ops: Ops,
  x: Projected,
  step: LayerContext,
  options: HeadOptions = {},
  into?: Tensor,
): Tensor {
  const { layer, settings, at } = step;
  const cache = at.cache(layer, settings, options.float32 ? "f32" : undefined);
  const q = ops.ropeIntoCache(x, rotationFor(step, options), cache, at.position % cache.keys.rows);
  return attend(ops, readRows(q, step), cache, settings, skipping(at, step.unread), into);
}

/** For queries that are rotated, whose own keys are in the cache. */
export function attend(
  ops: Ops,
  q: Tensor,
  cache: KeysAndValues,
  settings: AttentionSettings,
  at: CachePosition,
  into?: Tensor,
) {
  const { head_dim: headDim, window, attention_scale: scale = headDim ** -0.5, query_growth: growth } = settings;
  const filled = (x: Tensor) => sliceRows(x, 0, Math.min(at.visible, x.rows));
  const [keys, values] = [filled(cache.keys), filled(cache.values)];
  if (!growth || at.visible <= growth.every) {
    return ops.attention(q, keys, values, { headDim, window, scale, position: at.position, into });
  }
  const out = into ?? ops.empty(q.rows, q.cols);
  for (let position = at.position; position < at.visible; ) {
    const stretch = Math.floor(position / growth.every);
    const end = Math.min((stretch + 1) * growth.every, at.visible);
    const own = (x: Tensor) => sliceRows(x, position - at.position, end - position);
    const grown = scale * (1 + growth.beta * Math.log1p(stretch));
    ops.attention(own(q), keys, values, { headDim, window, scale: grown, position, into: own(out) });
    position = end;
  }
  return out;
}
