"""SmolLM3: Llama with some layers that have no RoPE. web/src/families/llama.ts runs it."""

from types import MappingProxyType
from typing import Any

from ..adapters.modules import GgufLayout, ModuleNames
from ..bases.component import Component
from .decoder.family import DecoderFamily, TextModel
from .decoder.names import DECODER_NAMES
from .decoder.rope import NO_ROTATION
from .decoder.settings import FULL, SLIDING

_DEFAULTS = {
    "num_key_value_heads": 4,
    "max_position_embeddings": 32768,
    "rope_theta": 2e6,
    "tie_word_embeddings": True,
    "no_rope_layer_interval": 4,
}
_GGUF = {"smollm3": GgufLayout(interleaved=True)}


class SmolLM3(DecoderFamily):
    labels = ("SmolLM3",)
    module_names = (DECODER_NAMES, ModuleNames(gguf_architectures=_GGUF))
    text_models = MappingProxyType({"smollm3": TextModel(["SmolLM3ForCausalLM"], _DEFAULTS)})
    publishers = MappingProxyType({r"SmolLM3-3B(-Base)?": "HuggingFaceTB"})

    def plan_network(self, part: Component) -> dict[str, Any]:
        plan, _ = self.begin(part)
        config = plan.config
        plan.llama_layers(bias=config.flag("attention_bias"), mlp_bias=config.flag("mlp_bias"))
        plan.norm_and_head()
        interval = config.integer("no_rope_layer_interval")
        # Despite the name, 1 marks a layer that has RoPE.
        turns = config.integers("no_rope_layers", [(i + 1) % interval for i in range(plan.layers)], least=0)
        if len(turns) < plan.layers:
            config.wrong("no_rope_layers", f"a list of {plan.layers}, one for each layer")
        slides = config.flag("use_sliding_window")
        usual = [SLIDING if slides and not each else FULL for each in turns[: plan.layers]]
        types = config.layer_types(usual, FULL, SLIDING)
        by_layer = [plan.window(kind) | ({} if turns[i] else NO_ROTATION) for i, kind in enumerate(types)]
        return plan.model(plan.rope(), by_layer)
