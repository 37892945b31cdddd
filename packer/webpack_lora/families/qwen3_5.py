"""Qwen3.5's dense models."""

from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ..adapters.modules import ModuleNames
from ..bases.architecture import Architecture
from ..bases.component import Component
from ..bases.tokenizer_classes import FamilyClass
from .decoder.family import DecoderFamily, Multimodal, TextModel
from .decoder.multimodal import TEXT_BODY
from .decoder.names import DECODER_NAMES
from .decoder.plan import DEFAULT_BODY, MAX_TAPS, DecoderPlan
from .decoder.rope import DEFAULT_TYPES, rope_parameters, rope_type
from .decoder.settings import FULL, every_nth

_DELTA_RULE = "linear_attention"
_WIDEST_KEY = 512
"""A thread holds a whole column of a head's memory."""
_DEFAULTS = {
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 32768,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "partial_rotary_factor": 0.25,
}
_TINKER_NAMES = ModuleNames(fused_layers={"linear_attn.in_proj_qkv": tuple(f"linear_attn.in_proj_{x}" for x in "qkv")})


class Qwen35(DecoderFamily):
    labels = ("Qwen3.5",)
    module_names = (DECODER_NAMES, _TINKER_NAMES)
    text_models = MappingProxyType({"qwen3_5_text": TextModel(["Qwen3_5ForCausalLM"], _DEFAULTS)})
    multimodal = MappingProxyType(
        {"qwen3_5": Multimodal("Qwen3_5ForConditionalGeneration", ["qwen3_5_text"], tied=False)}
    )

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return FamilyClass("Qwen3_5Tokenizer", always=model_type in self.multimodal)

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        return replace(super().architecture(name, model), stops_at_eos_token=True, trains=False)

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, _ = self.begin(part)
        config = plan.config
        if plan.body == DEFAULT_BODY:
            # transformers saves a text model that it took out of a whole one under the whole one's names.
            part.renamed_prefixes = {f"{TEXT_BODY}.": f"{DEFAULT_BODY}."}
        config.require_one_of("hidden_act", "silu", "swish")
        key_heads, key_dim = (
            config.integer("linear_num_key_heads"),
            config.integer("linear_key_head_dim", most=_WIDEST_KEY),
        )
        if key_dim % 4:
            config.wrong("linear_key_head_dim", "a multiple of 4")
        usual = every_nth(plan.layers, config.integer("full_attention_interval", 4), _DELTA_RULE)
        plan.embedding()
        for i, kind in enumerate(config.layer_types(usual, FULL, _DELTA_RULE)):
            layer = plan.layer_name(i)
            plan.norm(f"{layer}.input_layernorm")
            if kind == FULL:
                # Each head's query is followed by the gate of its output.
                plan.attention(layer, bias=config.flag("attention_bias"), head_norms=True, query_widths=2)
            else:
                _plan_delta_rule(plan, f"{layer}.linear_attn", key_heads, key_dim)
            plan.norm(f"{layer}.post_attention_layernorm")
            plan.mlp(layer)
        plan.norm_and_head()
        # Its rotation has three axes, for pictures. Text has one place on all three, so it is the plain one.
        rope = plan.partial_rope(rope_type(rope_parameters(config), DEFAULT_TYPES))
        return plan.model(rope | {"norm_plus_one": True, "key_heads": key_heads, "key_dim": key_dim})


def _plan_delta_rule(plan: DecoderPlan, module: str, key_heads: int, key_dim: int) -> None:
    part, config, width = plan.part, plan.config, plan.width
    heads, value_dim = config.integer("linear_num_value_heads"), config.integer("linear_value_head_dim")
    if heads % key_heads:
        config.wrong("linear_num_key_heads", f"a divisor of {heads}")
    channels = 2 * key_heads * key_dim + heads * value_dim
    for name, outputs in (("qkv", channels), ("z", heads * value_dim), ("b", heads), ("a", heads)):
        part.linear(f"{module}.in_proj_{name}", outputs, width)
    part.floats(
        f"{module}.conv1d.weight", channels, 1, config.integer("linear_conv_kernel_dim", least=2, most=MAX_TAPS)
    )
    part.floats(f"{module}.A_log", heads)
    part.floats(f"{module}.dt_bias", heads)
    part.floats(f"{module}.norm.weight", value_dim)
    part.linear(f"{module}.out_proj", width, heads * value_dim)
