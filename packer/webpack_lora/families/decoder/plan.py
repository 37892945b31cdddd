"""The tensors of a decoder that has Llama's layout. web/src/families/llama.ts runs any such model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...bases.component import MOST_LAYERS, Component
from ...support.config import Config
from .rope import rope_frequencies


@dataclass(frozen=True)
class DecoderTraits:
    """How one `model_type` differs from another. The defaults are those of its config class in transformers."""

    architectures: Sequence[str]
    default_context: int
    default_kv_heads: int | None = None
    default_head_dim: int | None = None
    always_qkv_bias: bool = False
    """Otherwise `attention_bias` decides, for the output projection too."""
    reads_mlp_bias: bool = False
    reads_sliding_window: bool = False
    head_norms: bool = False


def plan_decoder(
    part: Component, traits: DecoderTraits, *, layers: int | None = None, body: str = "model"
) -> dict[str, Any]:
    """Plans a language model, or only its first `layers`, under the module `body`. Returns the runtime's config."""
    config = part.config
    width, mlp = config.integer("hidden_size"), config.integer("intermediate_size")
    vocabulary, heads = config.integer("vocab_size"), config.integer("num_attention_heads")
    absent = "num_key_value_heads" not in config.data
    kv_heads = config.integer("num_key_value_heads", (traits.default_kv_heads or heads) if absent else heads)
    head_dim = config.integer("head_dim", traits.default_head_dim or width // heads, most=4096)
    full_layers = config.integer("num_hidden_layers", most=MOST_LAYERS)
    if heads % kv_heads:
        config.wrong("num_key_value_heads", f"a divisor of {heads}")
    if head_dim % 2:
        config.wrong("head_dim", "even")
    _refuse_unimplemented(config, traits, full_layers)
    out_bias = not traits.always_qkv_bias and config.flag("attention_bias")
    qkv_bias = traits.always_qkv_bias or out_bias
    mlp_bias = traits.reads_mlp_bias and config.flag("mlp_bias")
    tied = config.flag("tie_word_embeddings")

    part.linear(f"{body}.embed_tokens", vocabulary, width)
    for i in range(layers or full_layers):
        layer = f"{body}.layers.{i}"
        part.floats(f"{layer}.input_layernorm.weight", width)
        for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
            part.linear(f"{layer}.self_attn.{name}_proj", count * head_dim, width, bias=qkv_bias)
        if traits.head_norms:
            part.floats(f"{layer}.self_attn.q_norm.weight", head_dim)
            part.floats(f"{layer}.self_attn.k_norm.weight", head_dim)
        part.linear(f"{layer}.self_attn.o_proj", width, heads * head_dim, bias=out_bias)
        part.floats(f"{layer}.post_attention_layernorm.weight", width)
        part.linear(f"{layer}.mlp.gate_proj", mlp, width, bias=mlp_bias)
        part.linear(f"{layer}.mlp.up_proj", mlp, width, bias=mlp_bias)
        part.linear(f"{layer}.mlp.down_proj", width, mlp, bias=mlp_bias)
    if layers in (None, full_layers):
        part.floats(f"{body}.norm.weight", width)
    if layers is None and tied:
        part.tied["lm_head.weight"] = f"{body}.embed_tokens.weight"
    elif layers is None:
        part.linear("lm_head", vocabulary, width)

    return {
        "layers": layers or full_layers,
        "full_layers": full_layers,
        "vocabulary": vocabulary,
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "eps": config.positive("rms_norm_eps", 1e-6),
        "context": config.integer("max_position_embeddings", traits.default_context),
        "tied": tied,
        "rope_frequencies": rope_frequencies(config, head_dim),
    }


def _refuse_unimplemented(config: Config, traits: DecoderTraits, layers: int) -> None:
    config.only("architectures", *([name] for name in traits.architectures))
    config.only("hidden_act", "silu", "swish")
    config.only("quantization_config")
    config.only("rope_interleaved", False)
    config.only("partial_rotary_factor", 1)
    config.only("is_causal", True)
    config.only("layer_types", ["full_attention"] * layers)
    windowed = traits.reads_sliding_window and config.flag("use_sliding_window") and not config.has("layer_types")
    if windowed and config.integer("max_window_layers", 28, least=0) < layers:
        config.unsupported("use_sliding_window")
