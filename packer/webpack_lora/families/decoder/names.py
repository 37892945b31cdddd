"""What trainers call the modules of a decoder that has Llama's layout."""

import re
from collections.abc import Mapping

from ...adapters.modules import ModuleNames
from ...adapters.names import TINKER_HEAD

EMBEDDING, HEAD = "model.embed_tokens", "lm_head"
_LAYER = "model.layers.#"
# transformers' name within a layer, then llama.cpp's and bert4torch's.
_DECODER_LAYER = (
    ("self_attn.q_proj", "attn_q", "multiHeadAttention.q"),
    ("self_attn.k_proj", "attn_k", "multiHeadAttention.k"),
    ("self_attn.v_proj", "attn_v", "multiHeadAttention.v"),
    ("self_attn.o_proj", "attn_output", "multiHeadAttention.o"),
    ("mlp.gate_proj", "ffn_gate", "feedForward.intermediateDense"),
    ("mlp.up_proj", "ffn_up", "feedForward.intermediateDense2"),
    ("mlp.down_proj", "ffn_down", "feedForward.outputDense"),
    ("input_layernorm", "attn_norm", "attnLayerNorm"),
    ("post_attention_layernorm", "ffn_norm", "ffnLayerNorm"),
)
_BERT4TORCH = {
    "embeddings.word_embeddings": "model.embed_tokens",
    "LayerNormFinal": "model.norm",
    "lm_head": "lm_head",
    **{f"decoderLayer.#.{theirs}": f"{_LAYER}.{ours}" for ours, _, theirs in _DECODER_LAYER},
}


def layer_aliases(names: Mapping[str, str]) -> dict[str, str]:
    """Given transformers' name within a layer for each of llama.cpp's."""
    return {f"blk.#.{theirs}": f"{_LAYER}.{ours}" for theirs, ours in names.items()}


_ALIASES = {
    **_BERT4TORCH,
    # Trained inside a wrapper whose attribute is "model".
    **{f"model.{theirs}": ours for theirs, ours in _BERT4TORCH.items()},
    **layer_aliases({theirs: ours for ours, theirs, _ in _DECODER_LAYER}),
    "output": "lm_head",
    TINKER_HEAD: "lm_head",
    # Trained on a model with no head.
    **{f"layers.#.{ours}": f"{_LAYER}.{ours}" for ours, _, _ in _DECODER_LAYER},
    "embed_tokens": "model.embed_tokens",
}


def decoder_names(body: str) -> ModuleNames:
    """For a decoder that lies in the module `body`."""
    return ModuleNames(aliases={theirs: re.sub(r"^model\b", body, ours) for theirs, ours in _ALIASES.items()})


DECODER_NAMES = decoder_names("model")


def bert4torch_modules(layers: int) -> dict[str, str]:
    """transformers' name for each of bert4torch's."""
    return {
        theirs.replace("#", str(i)): ours.replace("#", str(i))
        for theirs, ours in _BERT4TORCH.items()
        for i in range(layers)
    }
