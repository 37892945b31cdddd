"""GPT-2."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ..adapters.modules import ModuleNames
from ..bases.architecture import Architecture
from ..bases.component import MAX_LAYERS, Component
from ..bases.tokenizer_classes import FamilyClass
from .decoder.family import DecoderFamily, TextModel
from .decoder.plan import WIDEST_HEAD, plan_head
from .decoder.rope import NO_ROTATION
from .decoder.settings import Settings, refuse_quantised

_EMBEDDING = "transformer.wte"
# The published checkpoints are of the model with no head, and some adapters are too.
_WITHOUT_HEAD = {name: f"transformer.{name}" for name in ("h.", "wte", "wpe", "ln_f")}
_MLX_PREFIX = {"model.h.": "transformer.h."}
_DEFAULTS = {
    "vocab_size": 50257,
    "n_positions": 1024,
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "layer_norm_epsilon": 1e-5,
    "tie_word_embeddings": True,
}
# transformers reads these names too, and they outrank GPT-2's own.
_ALIASES = {
    "n_embd": "hidden_size",
    "n_head": "num_attention_heads",
    "n_layer": "num_hidden_layers",
    "n_positions": "max_position_embeddings",
}


class Gpt2(DecoderFamily):
    labels = ("GPT-2",)
    text_models = MappingProxyType({"gpt2": TextModel(["GPT2LMHeadModel", "GPT2Model"], _DEFAULTS)})
    module_names = ()
    publishers = MappingProxyType({r"gpt2(-medium|-large|-xl)?": "openai-community", "distilgpt2": "distilbert"})

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return FamilyClass("GPT2Tokenizer")

    def embedding(self, model: Mapping[str, Any]) -> str:
        return _EMBEDDING

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        # Other architectures have these names too, so they are renamed only once the base is known.
        names = [ModuleNames(renamed_prefixes=_WITHOUT_HEAD | _MLX_PREFIX)]
        return replace(
            super().architecture(name, model), module_names=names, is_transposed=lambda layer: ".c_" in layer
        )

    def plan_network(self, part: Component) -> dict[str, Any]:
        config = Settings(part.config, _DEFAULTS)
        _refuse_unimplemented(config, self.text_models["gpt2"])
        keys = {key: alias if config.has(alias) else key for key, alias in _ALIASES.items()}
        width, heads = config.integer(keys["n_embd"]), config.integer(keys["n_head"])
        if width % (2 * heads) or width // heads > WIDEST_HEAD:
            config.wrong(keys["n_head"], f"such that each head has an even share of {width}, at most {WIDEST_HEAD}")
        layers, context = config.integer(keys["n_layer"], most=MAX_LAYERS), config.integer(keys["n_positions"])
        vocabulary = config.integer("vocab_size")
        mlp, tied = config.integer("n_inner", 4 * width), config.flag("tie_word_embeddings")

        part.renamed_prefixes = _WITHOUT_HEAD
        part.linear(_EMBEDDING, vocabulary, width)
        part.linear("transformer.wpe", context, width)
        for layer in (f"transformer.h.{i}" for i in range(layers)):
            part.layer_norm(f"{layer}.ln_1", width)
            part.transposed_linear(f"{layer}.attn.c_attn", 3 * width, width)
            part.transposed_linear(f"{layer}.attn.c_proj", width, width)
            part.layer_norm(f"{layer}.ln_2", width)
            part.transposed_linear(f"{layer}.mlp.c_fc", mlp, width)
            part.transposed_linear(f"{layer}.mlp.c_proj", width, mlp)
        part.layer_norm("transformer.ln_f", width)
        plan_head(part, _EMBEDDING, vocabulary, width, tied=tied)
        sizes = {"layers": layers, "vocabulary": vocabulary, "kv_heads": heads, "head_dim": width // heads}
        return sizes | {"eps": config.positive("layer_norm_epsilon"), "context": context, "tied": tied} | NO_ROTATION


def _refuse_unimplemented(config: Settings, model: TextModel) -> None:
    config.require_one_of("architectures", *([name] for name in model.architectures))
    config.require_one_of("activation_function", "gelu_new", "gelu_pytorch_tanh", "gelu_fast")
    config.require_one_of("scale_attn_weights", True)
    config.require_one_of("scale_attn_by_inverse_layer_idx", False)
    config.require_one_of("add_cross_attention", False)
    refuse_quantised(config)
