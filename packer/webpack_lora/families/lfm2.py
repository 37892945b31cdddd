"""LFM2 and LFM2.5."""

import math
from types import MappingProxyType
from typing import Any

from ..adapters.modules import GgufLayout, ModuleNames
from ..bases.component import Component
from .decoder.family import DecoderFamily, TextModel
from .decoder.names import DECODER_NAMES, layer_aliases
from .decoder.plan import MAX_TAPS, DecoderPlan
from .decoder.settings import FULL, Settings

_CONVOLUTION = "conv"
_DEFAULTS = {
    "num_key_value_heads": 8,
    "intermediate_size": 12288,
    "max_position_embeddings": 128000,
    "norm_eps": 1e-5,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
    "conv_L_cache": 3,
    "block_multiple_of": 256,
    "block_auto_adjust_ff_dim": True,
}
_GGUF_LAYER = {
    "attn_output": "self_attn.out_proj",
    "ffn_gate": "feed_forward.w1",
    "ffn_down": "feed_forward.w2",
    "ffn_up": "feed_forward.w3",
    "shortconv.in_proj": "conv.in_proj",
    "shortconv.out_proj": "conv.out_proj",
}
_GGUF = {"lfm2": GgufLayout(aliases=layer_aliases(_GGUF_LAYER))}


class Lfm2(DecoderFamily):
    labels = ("LFM2",)
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures=_GGUF))
    text_models = MappingProxyType({"lfm2": TextModel(["Lfm2ForCausalLM"], _DEFAULTS)})
    publishers = MappingProxyType({r"LFM2(\.5)?-[\d.]+[MB](-Instruct|-Base|-Thinking)?": "LiquidAI"})

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, _ = self.begin(part)
        config, width = plan.config, plan.width
        plan.tied = config.flag("tie_embedding", plan.tied)
        attending = config.integers("full_attn_idxs", list(range(plan.layers)), least=0)
        usual = [FULL if i in attending else _CONVOLUTION for i in range(plan.layers)]
        mlp = _mlp_size(config)
        plan.embedding()
        for i, kind in enumerate(config.layer_types(usual, FULL, _CONVOLUTION)):
            layer = plan.layer_name(i)
            plan.norm(f"{layer}.operator_norm")
            if kind == FULL:
                plan.attention(layer, head_norms=True, names=("out_proj", "q_layernorm", "k_layernorm"))
            else:
                _plan_convolution(plan, f"{layer}.conv")
            plan.norm(f"{layer}.ffn_norm")
            part.linear(f"{layer}.feed_forward.w1", mlp, width)
            part.linear(f"{layer}.feed_forward.w3", mlp, width)
            part.linear(f"{layer}.feed_forward.w2", width, mlp)
        plan.norm_and_head("embedding_norm")
        return plan.model(plan.rope() | {"eps": config.positive("norm_eps")})


def _plan_convolution(plan: DecoderPlan, module: str) -> None:
    part, width, bias = plan.part, plan.width, plan.config.flag("conv_bias")
    part.linear(f"{module}.in_proj", 3 * width, width, bias=bias)
    part.floats(f"{module}.conv.weight", width, 1, plan.config.integer("conv_L_cache", least=2, most=MAX_TAPS))
    if bias:
        part.floats(f"{module}.conv.bias", width)
    part.linear(f"{module}.out_proj", width, width, bias=bias)


def _mlp_size(config: Settings) -> int:
    size = config.integer("block_ff_dim" if config.has("block_ff_dim") else "intermediate_size")
    if not config.flag("block_auto_adjust_ff_dim"):
        return size
    multiple = config.integer("block_multiple_of")
    size = int(config.positive("block_ffn_dim_multiplier", 1) * int(2 * size / 3))
    return multiple * math.ceil(size / multiple)
