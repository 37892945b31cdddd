"""Gemma 3: Llama with a norm after each branch, and mostly sliding windows. web/src/families/llama.ts runs it."""

import math
from types import MappingProxyType
from typing import Any

from ..bases.component import Component
from ..bases.tokenizer_classes import FamilyClass
from ..support.config import Config
from .decoder.family import DecoderFamily, Multimodal, TextModel
from .decoder.plan import DecoderPlan
from .decoder.rope import plan_rope, rope_type
from .decoder.settings import FULL, SLIDING, every_nth

# The larger models' configs leave out whatever equals these.
GEMMA_DEFAULTS = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": True,
}
_DEFAULTS = GEMMA_DEFAULTS | {
    "vocab_size": 262208,
    "num_hidden_layers": 26,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
}
_THETAS = {FULL: ("rope_theta", 1e6), SLIDING: ("rope_local_base_freq", 1e4)}


class Gemma3(DecoderFamily):
    labels = ("Gemma 3",)
    text_models = MappingProxyType({"gemma3_text": TextModel(["Gemma3ForCausalLM"], _DEFAULTS)})
    multimodal = MappingProxyType({"gemma3": Multimodal("Gemma3ForConditionalGeneration", ["gemma3_text"], tied=True)})
    publishers = MappingProxyType({r"gemma-3-\d+[mb](-it|-pt)?": "google"})

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return FamilyClass("GemmaTokenizer")

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, _ = self.begin(part)
        config = plan.config
        config.require_one_of("use_bidirectional_attention", False)
        config.require_unset("attn_logit_softcapping")
        config.require_unset("final_logit_softcapping")
        plan.embedding()
        for layer in map(plan.layer_name, range(plan.layers)):
            plan.norm(f"{layer}.input_layernorm")
            plan.attention(layer, bias=config.flag("attention_bias"), head_norms=True)
            plan_after_attention(plan, layer)
        plan.norm_and_head()
        usual = every_nth(plan.layers, config.integer("sliding_window_pattern", 6), SLIDING)
        types = config.layer_types(usual, FULL, SLIDING)
        by_type = {kind: _rope(plan, kind) | plan.window(kind) for kind in types}
        own = {"norm_plus_one": True, "attention_scale": config.positive("query_pre_attn_scalar") ** -0.5}
        return plan.model(gemma_settings(plan) | own, [by_type[kind] for kind in types])


def plan_after_attention(plan: DecoderPlan, layer: str, mlp: int | None = None) -> None:
    plan.norm(f"{layer}.post_attention_layernorm")
    plan.norm(f"{layer}.pre_feedforward_layernorm")
    plan.mlp(layer, mlp)
    plan.norm(f"{layer}.post_feedforward_layernorm")


def gemma_settings(plan: DecoderPlan) -> dict[str, Any]:
    """Each kind of layer has its own frequencies."""
    plan.config.require_one_of("hidden_activation", "gelu_pytorch_tanh", "gelu_new")
    return {"rope_frequencies": [], "gelu": True, "embedding_scale": math.sqrt(plan.width)}


def _rope(plan: DecoderPlan, layer_type: str) -> dict[str, Any]:
    config = plan.config
    config.section("rope_parameters").refuse_unknown_keys((FULL, SLIDING))
    parameters = config.section("rope_parameters").section(layer_type)
    if layer_type == FULL and config.has("rope_scaling"):
        scaling = config.section("rope_scaling")
        # transformers has a default for rope_type here, which outranks the older key.
        scaling.require_one_of("type", "default", scaling.data.get("rope_type"))
        parameters = Config(parameters.data | scaling.data, scaling.label)
    parameters.require_one_of("partial_rotary_factor", 1)
    kind, theta = rope_type(parameters, ("default", "linear")), config.positive(*_THETAS[layer_type])
    return plan_rope(config, parameters, kind, theta=theta, size=plan.head_dim)
