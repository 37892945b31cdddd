"""Mistral, Ministral and Ministral 3. web/src/families/llama.ts runs them."""

import re
from types import MappingProxyType
from typing import Any

from ..bases.component import Component
from ..bases.tokenizer_classes import AS_SAVED, FamilyClass
from .decoder.family import DecoderFamily, Multimodal, TextModel
from .decoder.plan import DecoderPlan
from .decoder.rope import rope_parameters
from .decoder.settings import FULL, SLIDING
from .family import Guess

_DEFAULTS = {"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096}
_THIRD_DEFAULTS = {"num_key_value_heads": 8, "max_position_embeddings": 262144, "head_dim": 128, "rms_norm_eps": 1e-5}
_CLASSES = ["MistralForCausalLM", "MinistralForCausalLM"]


class Mistral(DecoderFamily):
    labels = ("Mistral", "Ministral 3")
    text_models = MappingProxyType(
        {
            "mistral": TextModel(_CLASSES, _DEFAULTS),
            "ministral": TextModel(_CLASSES, _DEFAULTS),
            "ministral3": TextModel(["Ministral3ForCausalLM"], _THIRD_DEFAULTS),
        }
    )
    multimodal = MappingProxyType(
        {"mistral3": Multimodal("Mistral3ForConditionalGeneration", ["mistral", "ministral3"], tied=True)}
    )
    publishers = MappingProxyType({r"Mi(ni)?stral-(3-)?(\d+B|Nemo)-[\w.-]+": "mistralai"})

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return AS_SAVED

    def substitute_for(self, model_name: str) -> Guess | None:
        if re.fullmatch(r"Ministral-3-\d+B-Instruct-2512", model_name):
            return Guess(f"mistralai/{model_name}-BF16", f"it is {model_name} in floats")
        return None

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, kind = self.begin(part)
        plan.llama_layers()
        plan.norm_and_head()
        if kind == "ministral3":
            plan.config.require_unset("layer_types")
            return plan.model(_growing_rope(plan) | plan.window())
        if kind == "mistral" and plan.config.has("layer_types"):
            if plan.config.data is not part.config.data:
                plan.config.unsupported("layer_types")
            # As transformers' AutoConfig does.
            part.config.data["model_type"] = "ministral"
        types = plan.config.layer_types([SLIDING] * plan.layers, FULL, SLIDING)
        return plan.model(plan.rope(), [plan.window(each) for each in types])


def _growing_rope(plan: DecoderPlan) -> dict[str, Any]:
    parameters = rope_parameters(plan.config)
    beta, every = parameters.number("llama_4_scaling_beta"), parameters.integer("original_max_position_embeddings")
    return plan.rope() | {"query_growth": {"beta": beta, "every": every}}
