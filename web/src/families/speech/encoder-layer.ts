// Whisper's encoder layer. Qwen3-ASR's audio tower is made of it too, and Whisper's decoder shares its parts.
import { chunkCols, sliceRows, type Tensor } from "../../gpu/tensor.ts";
import type { BlockReader, WeightsOf } from "../../model/block-reader.ts";
import type { Ops } from "../../ops/ops.ts";

export const QKV = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"];
/** PyTorch's default, which neither family's config can change. */
export const EPS = 1e-5;

export const readSelfAttention = async (w: BlockReader) => ({
  norm: await w.layerNorm("self_attn_layer_norm"),
  qkv: await w.linear(...QKV),
  out: await w.linear("self_attn.out_proj"),
});

export const readMlp = async (w: BlockReader) => ({
  norm: await w.layerNorm("final_layer_norm"),
  up: await w.linear("fc1"),
  down: await w.linear("fc2"),
});

export const readEncoderLayer = async (w: BlockReader) => ({
  attention: await readSelfAttention(w),
  mlp: await readMlp(w),
});

export const forAttention = (ops: Ops, x: Tensor, type = ops.attentionType()): Tensor =>
  x.type === type ? x : ops.copy(x, ops.empty(x.rows, x.cols, { type }));

export function mlp(ops: Ops, w: WeightsOf<typeof readMlp>, x: Tensor): Tensor {
  const hidden = ops.linear(ops.layerNorm(x, w.norm, EPS), w.up, { gelu: true });
  return ops.linear(hidden, w.down, { residual: x });
}

/** Each run of `span` tokens attends only to itself. x: [tokens, width] */
export function encoderLayer(
  ops: Ops,
  w: WeightsOf<typeof readEncoderLayer>,
  x: Tensor,
  { heads, span }: { heads: number; span: number },
): Tensor {
  const mixed = ops.scope(() => {
    const qkv = forAttention(ops, ops.linear(ops.layerNorm(x, w.attention.norm, EPS), w.attention.qkv));
    const attended = ops.empty(x.rows, x.cols);
    for (let first = 0; first < x.rows; first += span) {
      const run = (all: Tensor) => sliceRows(all, first, Math.min(span, x.rows - first));
      ops.attention(...chunkCols(run(qkv), 3), { headDim: x.cols / heads, into: run(attended) });
    }
    return ops.linear(attended, w.attention.out, { residual: x });
  });
  return mlp(ops, w.mlp, mixed);
}
