"""Granite 3, and Granite 4 with no Mamba or experts. web/src/families/llama.ts runs them, with four multipliers."""

from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ..adapters.modules import GgufLayout, ModuleNames
from ..bases.architecture import Architecture
from ..bases.component import Component
from ..bases.tokenizer_classes import AS_SAVED, FamilyClass
from ..support.errors import CannotRun
from .decoder.family import DecoderFamily, TextModel
from .decoder.names import DECODER_NAMES
from .decoder.plan import DecoderPlan
from .decoder.rope import NO_ROTATION

_DEFAULTS = {"max_position_embeddings": 2048}
_FOURTH_DEFAULTS = _DEFAULTS | {"num_local_experts": 8, "shared_intermediate_size": 1024}
_FOURTH_MODULES = {"gate_and_up": "shared_mlp.input_linear", "down": "shared_mlp.output_linear"}
_FOURTH_DOWN = f"model.layers.#.{_FOURTH_MODULES['down']}"
# mlx-lm and llama.cpp give a dense Granite 4 the MLP of a Llama.
_AS_LLAMA = ModuleNames(
    aliases={"model.layers.#.mlp.down_proj": _FOURTH_DOWN, "blk.#.ffn_down": _FOURTH_DOWN},
    fused_layers={f".{_FOURTH_MODULES['gate_and_up']}": (".mlp.gate_proj", ".mlp.up_proj")},
)


class Granite(DecoderFamily):
    labels = ("Granite",)
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures={"granite": GgufLayout(interleaved=True)}))
    text_models = MappingProxyType(
        {
            "granite": TextModel(["GraniteForCausalLM"], _DEFAULTS),
            "granitemoehybrid": TextModel(["GraniteMoeHybridForCausalLM"], _FOURTH_DEFAULTS),
        }
    )
    publishers = MappingProxyType({r"granite-[34]\.\d-[\w-]+": "ibm-granite"})

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return AS_SAVED

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        usual = super().architecture(name, model)
        return usual if name == "granite" else replace(usual, module_names=(_AS_LLAMA, *usual.module_names))

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, kind = self.begin(part)
        config = plan.config
        if kind == "granite":
            plan.llama_layers(bias=config.flag("attention_bias"), mlp_bias=config.flag("mlp_bias"))
            own = plan.rope()
        else:
            own = _plan_fourth(plan)
        plan.norm_and_head()
        multipliers = {
            "embedding_scale": config.positive("embedding_multiplier", 1),
            "attention_scale": config.positive("attention_multiplier", 1),
            "residual_scale": config.positive("residual_multiplier", 1),
            "logit_scale": 1 / config.positive("logits_scaling", 1),
        }
        return plan.model(own | multipliers)


def _plan_fourth(plan: DecoderPlan) -> dict[str, Any]:
    config = plan.config
    types = config.texts("layer_types")
    if config.integer("num_local_experts", least=0) or not types or set(types) - {"attention", "full_attention"}:
        raise CannotRun(
            f"{config.label} describes a Granite with Mamba layers or experts, which webpack-lora cannot run.\n"
            'Granite 4 models whose names have no "-h-" have neither.'
        )
    # It is Mamba's, and holds an infinity, which JSON cannot.
    config.data.pop("time_step_limit", None)
    config.require_one_of("hidden_act", "silu", "swish")
    mlp = config.integer("shared_intermediate_size")
    plan.embedding()
    for layer in map(plan.layer_name, range(plan.layers)):
        plan.norm(f"{layer}.input_layernorm")
        plan.attention(layer, bias=config.flag("attention_bias"))
        plan.norm(f"{layer}.post_attention_layernorm")
        plan.part.linear(f"{layer}.{_FOURTH_MODULES['gate_and_up']}", 2 * mlp, plan.width)
        plan.part.linear(f"{layer}.{_FOURTH_MODULES['down']}", plan.width, mlp)
    rope = plan.rope() if config.text("position_embedding_type", "") == "rope" else NO_ROTATION
    return rope | {"modules": _FOURTH_MODULES}
