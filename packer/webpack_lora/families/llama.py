"""Llama, Qwen2 and Qwen3, as language models and as klein's text encoder."""

import math
from typing import Any

import numpy as np

from ..bases.component import Component
from ..support.config import Config
from ..support.errors import CannotRun

# transformers' defaults, where the three differ.
FAMILIES: dict[str, dict[str, int]] = {
    "llama": {"max_position_embeddings": 2048},
    "qwen2": {"max_position_embeddings": 32768, "num_key_value_heads": 32},
    "qwen3": {"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128},
}
MOST_LAYERS = 1000


def plan_decoder(part: Component, *, layers: int | None = None) -> dict[str, Any]:
    """Plans a language model, or only the first `layers` of one. Returns the runtime's settings."""
    config = part.config
    family = _family(config)
    defaults = FAMILIES[family]
    width, mlp = config.integer("hidden_size"), config.integer("intermediate_size")
    vocabulary, heads = config.integer("vocab_size"), config.integer("num_attention_heads")
    absent = "num_key_value_heads" not in config.data
    kv_heads = config.integer("num_key_value_heads", defaults.get("num_key_value_heads", heads) if absent else heads)
    head_dim = config.integer("head_dim", defaults.get("head_dim", width // heads), most=4096)
    full_layers = config.integer("num_hidden_layers", most=MOST_LAYERS)
    if heads % kv_heads:
        config.wrong("num_key_value_heads", f"a divisor of {heads}")
    if head_dim % 2:
        config.wrong("head_dim", "even")
    _refuse_unimplemented(config, family, full_layers)
    out_bias = family != "qwen2" and config.flag("attention_bias")
    qkv_bias = family == "qwen2" or out_bias
    mlp_bias = family == "llama" and config.flag("mlp_bias")
    tied = config.flag("tie_word_embeddings")

    part.linear("model.embed_tokens", vocabulary, width)
    for i in range(layers or full_layers):
        layer = f"model.layers.{i}"
        part.floats(f"{layer}.input_layernorm.weight", width)
        for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
            part.linear(f"{layer}.self_attn.{name}_proj", count * head_dim, width, bias=qkv_bias)
        if family == "qwen3":
            part.floats(f"{layer}.self_attn.q_norm.weight", head_dim)
            part.floats(f"{layer}.self_attn.k_norm.weight", head_dim)
        part.linear(f"{layer}.self_attn.o_proj", width, heads * head_dim, bias=out_bias)
        part.floats(f"{layer}.post_attention_layernorm.weight", width)
        part.linear(f"{layer}.mlp.gate_proj", mlp, width, bias=mlp_bias)
        part.linear(f"{layer}.mlp.up_proj", mlp, width, bias=mlp_bias)
        part.linear(f"{layer}.mlp.down_proj", width, mlp, bias=mlp_bias)
    if layers in (None, full_layers):
        part.floats("model.norm.weight", width)
    if layers is None and tied:
        part.tied["lm_head.weight"] = "model.embed_tokens.weight"
    elif layers is None:
        part.linear("lm_head", vocabulary, width)

    return {
        "layers": layers or full_layers,
        "full_layers": full_layers,
        "vocabulary": vocabulary,
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "eps": config.positive("rms_norm_eps", 1e-6),
        "context": config.integer("max_position_embeddings", defaults["max_position_embeddings"]),
        "tied": tied,
        "rope_frequencies": rope_frequencies(config, head_dim),
    }


def _family(config: Config) -> str:
    family = config.text("model_type")
    if family not in FAMILIES:
        raise CannotRun(
            f"{config.label} describes a {family} model, which webpack-lora cannot run.\n"
            "It runs FLUX.2-klein, Llama, Qwen2 and Qwen3. `webpack-lora pack` takes an adapter for any architecture."
        )
    return family


def _refuse_unimplemented(config: Config, family: str, layers: int) -> None:
    config.only("architectures", [f"{family.capitalize()}ForCausalLM"], ["LLaMAForCausalLM"])
    config.only("hidden_act", "silu", "swish")
    config.only("quantization_config")
    config.only("rope_interleaved", False)
    config.only("partial_rotary_factor", 1)
    config.only("is_causal", True)
    config.only("layer_types", ["full_attention"] * layers)
    windowed = family != "llama" and config.flag("use_sliding_window") and not config.has("layer_types")
    if windowed and config.integer("max_window_layers", 28, least=0) < layers:
        config.unsupported("use_sliding_window")


def rope_frequencies(config: Config, head_dim: int) -> list[float]:
    """Radians a position for each pair, rounded to float32 where transformers rounds them."""
    rope = config.section("rope_scaling" if config.data.get("rope_scaling") else "rope_parameters")
    rope.only("partial_rotary_factor", 1)
    theta = rope.positive("rope_theta", config.positive("rope_theta", 10000.0))
    exponents = np.arange(0, head_dim, 2, dtype=np.float32) / np.float32(head_dim)
    frequencies = 1 / (theta ** exponents.astype(np.float64)).astype(np.float32)

    type_key = "rope_type" if rope.has("rope_type") else "type"
    rope.only(type_key, "default", "linear", "llama3")
    kind = rope.text(type_key, "default")
    if kind == "linear":
        frequencies = frequencies / rope.positive("factor")
    elif kind == "llama3":
        low, high = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
        if high <= low:
            rope.wrong("high_freq_factor", "above low_freq_factor")
        turns = rope.integer("original_max_position_embeddings") / (2 * math.pi / frequencies)
        unscaled = np.clip((turns - low) / (high - low), 0, 1)
        frequencies = (1 - unscaled) * frequencies / rope.positive("factor") + unscaled * frequencies
    return [float(frequency) for frequency in frequencies]
