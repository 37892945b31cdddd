"""Llama, Qwen2 and Qwen3, as language models and as klein's text encoder."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from ..adapters.modules import ModuleNames, Shapes
from ..bases.checkpoint import Checkpoint
from ..bases.component import MOST_LAYERS, Component, planned_layers
from ..bases.options import BaseOptions
from ..sources.source import Source
from ..support.config import Config
from ..support.errors import CannotRun
from .decoder import bert4torch
from .decoder.family import DecoderFamily
from .decoder.names import DECODER_NAMES
from .decoder.rope import rope_frequencies
from .family import DescribedBase

# transformers' defaults, where the three differ.
_DEFAULTS: dict[str, dict[str, int]] = {
    "llama": {"max_position_embeddings": 2048},
    "qwen2": {"max_position_embeddings": 32768, "num_key_value_heads": 32},
    "qwen3": {"max_position_embeddings": 32768, "num_key_value_heads": 32, "head_dim": 128},
}
_SIZE_KEYS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "head_dim",
)
# Each has relatives with the same shapes.
_PUBLISHED_SIZES = {
    "SmolLM2-135M": (576, 1536, 30, 9, 3, 64),
    "SmolLM2-360M": (960, 2560, 32, 15, 5, 64),
    "Qwen2.5-0.5B": (896, 4864, 24, 14, 2, 64),
    "Qwen2.5-1.5B": (1536, 8960, 28, 12, 2, 128),
    "Qwen2.5-7B": (3584, 18944, 28, 28, 4, 128),
    "Qwen3-0.6B": (1024, 3072, 28, 16, 8, 128),
    "Qwen3-4B": (2560, 9728, 36, 32, 8, 128),
    "Llama-3.2-1B": (2048, 8192, 16, 32, 8, 64),
    "Llama-3.1-8B": (4096, 14336, 32, 32, 8, 128),
    "Llama-2-7B": (4096, 11008, 32, 32, 32, 128),
    "Yi-6B": (4096, 11008, 32, 32, 4, 128),
    "LLaMA-33B": (6656, 17920, 60, 52, 52, 128),
}


class Llama(DecoderFamily):
    labels = ("Llama", "Qwen2", "Qwen3")
    types = tuple(_DEFAULTS)
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures={"llama": True, "qwen2": False, "qwen3": False}))
    format_version = 1
    other_configs = (bert4torch.CONFIG_FILE,)
    publishers = MappingProxyType(
        {
            r"Qwen[\d.]+-[\d.]+B(-Instruct(-\d{4})?|-Base)?": "Qwen",
            r"SmolLM2?-[\d.]+[MB](-Instruct)?": "HuggingFaceTB",
            r"Llama-3\.\d-\d+B(-Instruct)?|Meta-Llama-3-\d+B(-Instruct)?|Llama-2-\d+b(-chat)?-hf": "meta-llama",
        }
    )

    def plan_network(self, part: Component) -> dict[str, Any]:
        return plan_decoder(part)

    def tokenizer_class(self, model_type: str) -> str:
        return "" if model_type == "llama" else "Qwen2Tokenizer"

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        if bert4torch.describes(source, self.types):
            return self.checkpoint(*bert4torch.plan(source.files, plan_decoder))
        return super().plan(source, options)

    def describe(self, config: Config) -> DescribedBase | None:
        return bert4torch.describe(config, plan_decoder)

    def models_with_shapes(self, shapes: Shapes) -> list[str]:
        inner = {name: shape for name, shape in shapes.items() if name.startswith("model.layers.")}
        return [name for name, sizes in _PUBLISHED_SIZES.items() if inner and inner.items() <= _layers(sizes).items()]


def _layers(sizes: Sequence[int]) -> Shapes:
    return planned_layers(plan_decoder, model_type="llama", vocab_size=1, **dict(zip(_SIZE_KEYS, sizes, strict=True)))


def plan_decoder(part: Component, *, layers: int | None = None) -> dict[str, Any]:
    """Plans a language model, or only the first `layers` of one. Returns the runtime's config."""
    config = part.config
    model_type = _model_type(config)
    defaults = _DEFAULTS[model_type]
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
    _refuse_unimplemented(config, model_type, full_layers)
    out_bias = model_type != "qwen2" and config.flag("attention_bias")
    qkv_bias = model_type == "qwen2" or out_bias
    mlp_bias = model_type == "llama" and config.flag("mlp_bias")
    tied = config.flag("tie_word_embeddings")

    part.linear("model.embed_tokens", vocabulary, width)
    for i in range(layers or full_layers):
        layer = f"model.layers.{i}"
        part.floats(f"{layer}.input_layernorm.weight", width)
        for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
            part.linear(f"{layer}.self_attn.{name}_proj", count * head_dim, width, bias=qkv_bias)
        if model_type == "qwen3":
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


def _model_type(config: Config) -> str:
    if (found := config.text("model_type")) not in _DEFAULTS:
        raise CannotRun(f"{config.label} describes a {found} model, and only {', '.join(_DEFAULTS)} can run there.")
    return found


def _refuse_unimplemented(config: Config, model_type: str, layers: int) -> None:
    config.only("architectures", [f"{model_type.capitalize()}ForCausalLM"], ["LLaMAForCausalLM"])
    config.only("hidden_act", "silu", "swish")
    config.only("quantization_config")
    config.only("rope_interleaved", False)
    config.only("partial_rotary_factor", 1)
    config.only("is_causal", True)
    config.only("layer_types", ["full_attention"] * layers)
    windowed = model_type != "llama" and config.flag("use_sliding_window") and not config.has("layer_types")
    if windowed and config.integer("max_window_layers", 28, least=0) < layers:
        config.unsupported("use_sliding_window")
