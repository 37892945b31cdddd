"""Gemma 4's dense models."""

from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ..adapters.modules import GgufLayout, ModuleNames
from ..bases.architecture import Architecture
from ..bases.component import Component
from ..support.config import Config
from ..support.errors import CannotRun
from .decoder.family import DecoderFamily, Multimodal, TextModel
from .decoder.multimodal import other_network
from .decoder.names import DECODER_NAMES, layer_aliases
from .decoder.plan import WIDEST_HEAD, DecoderPlan
from .decoder.rope import plan_rope, rope_type
from .decoder.settings import FULL, SLIDING, every_nth
from .gemma3 import GEMMA_DEFAULTS, gemma_settings, plan_after_attention

_SHARED_DEFAULTS = GEMMA_DEFAULTS | {"vocab_size": 262144, "num_hidden_layers": 30}
_DEFAULTS = _SHARED_DEFAULTS | {
    "sliding_window": 512,
    "vocab_size_per_layer_input": 262144,
    "hidden_size_per_layer_input": 256,
}
_UNIFIED_DEFAULTS = _SHARED_DEFAULTS | {"sliding_window": 1024, "max_position_embeddings": 262144}
_DEFAULT_ROPE = {
    SLIDING: {"rope_type": "default", "rope_theta": 1e4},
    FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
}
_GGUF_ALIASES = {
    **layer_aliases({"inp_gate": "per_layer_input_gate", "proj": "per_layer_projection"}),
    "per_layer_model_proj": "model.per_layer_model_projection",
}
_GGUF = {"gemma4": GgufLayout(aliases=_GGUF_ALIASES)}


class Gemma4(DecoderFamily):
    labels = ("Gemma 4",)
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures=_GGUF))
    text_models = MappingProxyType(
        {
            "gemma4_text": TextModel(["Gemma4ForCausalLM"], _DEFAULTS),
            "gemma4_unified_text": TextModel(["Gemma4UnifiedForCausalLM"], _UNIFIED_DEFAULTS),
        }
    )
    multimodal = MappingProxyType(
        {
            "gemma4": Multimodal("Gemma4ForConditionalGeneration", ["gemma4_text"], tied=True),
            "gemma4_unified": Multimodal("Gemma4UnifiedForConditionalGeneration", ["gemma4_unified_text"], tied=True),
        }
    )
    publishers = MappingProxyType({r"gemma-4-E?\d+B(-it)?": "google"})

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        # Some trainers adapt these in every layer, though one that shares another's keys never runs its own.
        sharing = [i for i, owner in enumerate(model["cache_of"]) if owner != i]
        # Each pattern fits llama.cpp's name too, such as blk.2.attn_k.
        idle = {
            f"layers.{i}.self_attn.{each}": f".{i}.*attn[._]{each[0]}[._]"
            for i in sharing
            for each in ("k_proj", "v_proj", "k_norm")
        }

        def skip_pattern(module: str) -> str | None:
            return other_network(module) or next((idle[end] for end in idle if module.endswith(end)), None)

        return replace(super().architecture(name, model), skip_pattern=skip_pattern, trains=False)

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, kind = self.begin(part)
        config = plan.config
        if config.flag("enable_moe_block"):
            raise CannotRun(f"{config.label} describes a Gemma 4 with experts. Only the dense ones can run.")
        # Pictures' tokens may see each other, and there are none.
        config.require_one_of("use_bidirectional_attention", "vision")
        # transformers makes the last layer's attention full, whatever the config says.
        types = [*config.layer_types(every_nth(plan.layers, 6, SLIDING), FULL, SLIDING)[:-1], FULL]
        by_layer = [_attention_settings(plan, i, each) for i, each in enumerate(types)]
        cache_of = _cache_owners(plan, types, by_layer)
        same = config.flag("attention_k_eq_v")
        keys_are_values = [i for i, each in enumerate(types) if same and each == FULL and cache_of[i] == i]
        layer_input = config.integer("hidden_size_per_layer_input", 0, least=0) if kind == "gemma4_text" else 0

        plan.embedding()
        if layer_input:
            _plan_layer_inputs(plan, layer_input)
        for i, settings in enumerate(by_layer):
            projections = "q" if cache_of[i] != i else "qk" if i in keys_are_values else "qkv"
            _plan_layer(plan, plan.layer_name(i), settings, projections, layer_input)
        plan.norm_and_head()
        own = {
            "attention_scale": 1,
            "cache_of": cache_of,
            "keys_are_values": keys_are_values,
            "layer_input": layer_input,
        }
        if config.has("final_logit_softcapping"):
            own["logit_cap"] = config.positive("final_logit_softcapping")
        return plan.model(gemma_settings(plan) | own, by_layer)


def _attention_settings(plan: DecoderPlan, index: int, layer_type: str) -> dict[str, Any]:
    config, kv_heads, head_dim = plan.config, plan.kv_heads, plan.head_dim
    if "per_layer_config" in config.data:
        listed = config.section("per_layer_config")
        own = listed.section(next((key for key in listed.data if key.lstrip("0") == str(index).lstrip("0")), ""))
        own.refuse_unknown_keys(("head_dim", "num_key_value_heads"))
        kv_heads, head_dim = (
            own.integer("num_key_value_heads", kv_heads),
            own.integer("head_dim", head_dim, most=WIDEST_HEAD),
        )
    elif layer_type == FULL:
        head_dim = config.integer("global_head_dim", 512, most=WIDEST_HEAD)
        if config.flag("attention_k_eq_v"):
            kv_heads = config.integer("num_global_key_value_heads", kv_heads)
    plan.check_heads(kv_heads, head_dim)
    by_type = (
        config.section("rope_parameters") if config.has("rope_parameters") else Config(_DEFAULT_ROPE, config.label)
    )
    parameters = by_type.section(layer_type)
    if (kind := rope_type(parameters, ("default", "linear", "proportional"))) != "proportional":
        parameters.require_one_of("partial_rotary_factor", 1)
    rope = plan_rope(config, parameters, kind, theta=parameters.positive("rope_theta"), size=head_dim)
    return {"kv_heads": kv_heads, "head_dim": head_dim} | rope | plan.window(layer_type)


def _cache_owners(plan: DecoderPlan, types: list[str], by_layer: list[dict[str, Any]]) -> list[int]:
    """Each of the last layers attends to the keys of the last one before them that has its type."""
    own = plan.layers - plan.config.integer("num_kv_shared_layers", 0, least=0, most=plan.layers)
    last = {kind: i for i, kind in enumerate(types[:own])}
    if any(kind not in last or by_layer[last[kind]] != by_layer[i] for i, kind in enumerate(types) if i >= own):
        plan.config.wrong("num_kv_shared_layers", "few enough that each of them has an earlier layer like it")
    return [i if i < own else last[kind] for i, kind in enumerate(types)]


def _plan_layer_inputs(plan: DecoderPlan, size: int) -> None:
    if size % 2:
        plan.config.wrong("hidden_size_per_layer_input", "even")
    words = plan.config.integer("vocab_size_per_layer_input")
    plan.part.linear(f"{plan.body}.embed_tokens_per_layer", words, plan.layers * size)
    plan.part.linear(f"{plan.body}.per_layer_model_projection", plan.layers * size, plan.width)
    plan.part.floats(f"{plan.body}.per_layer_projection_norm.weight", size)


def _plan_layer(plan: DecoderPlan, layer: str, settings: dict[str, Any], projections: str, layer_input: int) -> None:
    part, config, head_dim = plan.part, plan.config, settings["head_dim"]
    bias = config.flag("attention_bias")
    plan.norm(f"{layer}.input_layernorm")
    for name in projections:
        heads = plan.heads if name == "q" else settings["kv_heads"]
        part.linear(f"{layer}.self_attn.{name}_proj", heads * head_dim, plan.width, bias=bias)
    for name in projections[:2]:
        part.floats(f"{layer}.self_attn.{name}_norm.weight", head_dim)
    part.linear(f"{layer}.self_attn.o_proj", plan.width, plan.heads * head_dim, bias=bias)
    doubled = projections == "q" and config.flag("use_double_wide_mlp")
    plan_after_attention(plan, layer, config.integer("intermediate_size") * (2 if doubled else 1))
    if layer_input:
        part.linear(f"{layer}.per_layer_input_gate", layer_input, plan.width)
        part.linear(f"{layer}.per_layer_projection", plan.width, layer_input)
        plan.norm(f"{layer}.post_per_layer_input_norm")
    part.floats(f"{layer}.layer_scalar", 1)
