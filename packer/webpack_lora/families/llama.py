"""Llama, Qwen2 and Qwen3, as language models and as klein's text encoder."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from ..adapters.modules import ModuleNames, Shapes
from ..bases.checkpoint import Checkpoint
from ..bases.component import Component, planned_layers
from ..bases.options import BaseOptions
from ..sources.source import Source
from ..support.config import Config
from ..support.errors import CannotRun
from .decoder import bert4torch
from .decoder.family import DecoderFamily
from .decoder.names import DECODER_NAMES
from .decoder.plan import DecoderTraits, plan_decoder
from .family import DescribedBase

_TRAITS = {
    "llama": DecoderTraits(["LlamaForCausalLM", "LLaMAForCausalLM"], 2048, reads_mlp_bias=True),
    "qwen2": DecoderTraits(
        ["Qwen2ForCausalLM"], 32768, default_kv_heads=32, always_qkv_bias=True, reads_sliding_window=True
    ),
    "qwen3": DecoderTraits(
        ["Qwen3ForCausalLM"],
        32768,
        default_kv_heads=32,
        default_head_dim=128,
        head_norms=True,
        reads_sliding_window=True,
    ),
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
    types = tuple(_TRAITS)
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures={"llama": True, "qwen2": False, "qwen3": False}))
    # The first release runs these three types and no other, so a further type needs a class of its own.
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
        return plan_llama(part)

    def tokenizer_class(self, model_type: str) -> str:
        return "" if model_type == "llama" else "Qwen2Tokenizer"

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        if bert4torch.describes(source, self.types):
            return self.checkpoint(*bert4torch.plan(source.files, plan_llama))
        return super().plan(source, options)

    def describe(self, config: Config) -> DescribedBase | None:
        return bert4torch.describe(config, plan_llama)

    def models_with_shapes(self, shapes: Shapes) -> list[str]:
        inner = {name: shape for name, shape in shapes.items() if name.startswith("model.layers.")}
        return [name for name, sizes in _PUBLISHED_SIZES.items() if inner and inner.items() <= _layers(sizes).items()]


def _layers(sizes: Sequence[int]) -> Shapes:
    return planned_layers(plan_llama, model_type="llama", vocab_size=1, **dict(zip(_SIZE_KEYS, sizes, strict=True)))


def plan_llama(part: Component, *, layers: int | None = None, body: str = "model") -> dict[str, Any]:
    if (found := part.config.text("model_type")) not in _TRAITS:
        raise CannotRun(f"{part.config.label} describes a {found} model, and only {', '.join(_TRAITS)} can run there.")
    return plan_decoder(part, _TRAITS[found], layers=layers, body=body)
