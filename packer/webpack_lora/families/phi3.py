"""Phi-3, Phi-3.5 and Phi-4: Llama with fused projections. web/src/families/llama.ts runs them."""

from types import MappingProxyType
from typing import Any

from ..adapters.modules import GgufLayout, ModuleNames
from ..bases.component import Component
from ..bases.tokenizer_classes import AS_SAVED, FamilyClass
from .decoder.family import DecoderFamily, TextModel
from .decoder.names import DECODER_NAMES, layer_aliases
from .decoder.rope import rope_parameters, rope_type

_DEFAULTS = {"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5}
_MODULES = {"qkv": "self_attn.qkv_proj", "gate_and_up": "mlp.gate_up_proj"}
# The first models were published with the last two as names for LongRoPE.
_ROPE_TYPES = ("default", "longrope", "su", "yarn")
_GGUF = {"phi3": GgufLayout(aliases=layer_aliases({"attn_qkv": _MODULES["qkv"], "ffn_up": _MODULES["gate_and_up"]}))}


class Phi3(DecoderFamily):
    labels = ("Phi-3", "Phi-4-mini")
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures=_GGUF))
    text_models = MappingProxyType({"phi3": TextModel(["Phi3ForCausalLM"], _DEFAULTS)})
    publishers = MappingProxyType({r"Phi-(3|3\.5|4)(-(mini|medium)-[\w-]+)?": "microsoft"})

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return AS_SAVED

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, _ = self.begin(part)
        config, width = plan.config, plan.width
        config.require_one_of("hidden_act", "silu", "swish")
        mlp = config.integer("intermediate_size")
        plan.embedding()
        for layer in map(plan.layer_name, range(plan.layers)):
            plan.norm(f"{layer}.input_layernorm")
            part.linear(f"{layer}.{_MODULES['qkv']}", (plan.heads + 2 * plan.kv_heads) * plan.head_dim, width)
            part.linear(f"{layer}.self_attn.o_proj", width, plan.heads * plan.head_dim)
            plan.norm(f"{layer}.post_attention_layernorm")
            part.linear(f"{layer}.{_MODULES['gate_and_up']}", 2 * mlp, width)
            part.linear(f"{layer}.mlp.down_proj", width, mlp)
        plan.norm_and_head()
        kind = "default" if rope_type(rope_parameters(config), _ROPE_TYPES) == "default" else "longrope"
        return plan.model(plan.partial_rope(kind) | plan.window() | {"modules": _MODULES})
