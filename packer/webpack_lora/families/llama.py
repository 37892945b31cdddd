"""Llama, Qwen2 and Qwen3, as language models and as klein's text encoder."""

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ..adapters.modules import GgufLayout, ModuleNames, Shapes
from ..bases.architecture import Architecture
from ..bases.checkpoint import Checkpoint
from ..bases.component import Component, planned_layers
from ..bases.options import BaseOptions
from ..bases.tokenizer_classes import FamilyClass
from ..formats.manifest import CHECKED_NAMES_VERSION
from ..sources.source import Source
from ..support.config import Config
from ..support.errors import CannotRun
from .decoder import bert4torch
from .decoder.family import DecoderFamily, TextModel
from .decoder.names import DECODER_NAMES
from .decoder.plan import DecoderPlan
from .decoder.rope import FIRST_RELEASE_TYPES
from .decoder.settings import FULL, SLIDING, Settings
from .family import DescribedBase

_QWEN_DEFAULTS = {
    "max_position_embeddings": 32768,
    "num_key_value_heads": 32,
    "sliding_window": 4096,
    "max_window_layers": 28,
}
_TEXT_MODELS = {
    "llama": TextModel(["LlamaForCausalLM", "LLaMAForCausalLM"], {"max_position_embeddings": 2048}),
    "qwen2": TextModel(["Qwen2ForCausalLM"], _QWEN_DEFAULTS),
    "qwen3": TextModel(["Qwen3ForCausalLM"], _QWEN_DEFAULTS | {"head_dim": 128}),
}
_LATER_SETTINGS = {"window", "kinds", "rope_scale"}
"""The first release's runtime would pass over these."""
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
_GGUF = {"llama": GgufLayout(interleaved=True), "qwen2": GgufLayout(), "qwen3": GgufLayout()}


class Llama(DecoderFamily):
    labels = ("Llama", "Qwen2", "Qwen3")
    text_models = _TEXT_MODELS
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures=_GGUF))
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
        plan, kind = self.begin(part)
        _plan_layers(plan, kind)
        plan.norm_and_head()
        return plan.model(plan.rope(), [plan.window(each) for each in _layer_types(plan, kind)])

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        usual = super().architecture(name, model)
        return replace(usual, format_version=CHECKED_NAMES_VERSION) if _LATER_SETTINGS & model.keys() else usual

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return FamilyClass() if model_type == "llama" else FamilyClass("Qwen2Tokenizer", always=model_type == "qwen2")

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


def _plan_layers(plan: DecoderPlan, kind: str, count: int | None = None) -> None:
    bias = kind != "qwen2" and plan.config.flag("attention_bias")
    mlp_bias = kind == "llama" and plan.config.flag("mlp_bias")
    plan.llama_layers(count, bias=bias or kind == "qwen2", out_bias=bias, mlp_bias=mlp_bias, head_norms=kind == "qwen3")


def _layer_types(plan: DecoderPlan, kind: str) -> list[str]:
    config = plan.config
    if kind == "llama" or not config.flag("use_sliding_window"):
        return config.layer_types([FULL] * plan.layers, FULL)
    first = config.integer("max_window_layers", least=0)
    return config.layer_types([FULL if i < first else SLIDING for i in range(plan.layers)], FULL, SLIDING)


def plan_llama(part: Component, *, layers: int | None = None, body: str = "model") -> dict[str, Any]:
    """For a decoder within another model, or only its first `layers`. It has none of the later settings."""
    if (kind := part.config.text("model_type")) not in _TEXT_MODELS:
        known = ", ".join(_TEXT_MODELS)
        raise CannotRun(f"{part.config.label} describes a {kind} model, and only {known} can run there.")
    part.config.require_one_of("architectures", *([name] for name in _TEXT_MODELS[kind].architectures))
    plan = DecoderPlan(part, Settings(part.config, _TEXT_MODELS[kind].defaults), body)
    if any(map(plan.window, _layer_types(plan, kind))):
        part.config.unsupported("use_sliding_window")
    _plan_layers(plan, kind, layers)
    part.ends_early = layers is not None
    if layers is None:
        plan.norm_and_head()
    elif layers == plan.layers:
        plan.norm(f"{body}.norm")
    model = plan.model(plan.rope(FIRST_RELEASE_TYPES) | {"layers": layers or plan.layers})
    return {key: value for key, value in model.items() if key != "body"}
