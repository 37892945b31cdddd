"""A trainer's name for a module to its name in diffusers or transformers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

BFL_START = r"((double|single)_blocks[._]|(img|txt|time|guidance)_in\b|final_layer[._]|\w+_modulation\w*\.lin\b)"

_DOUBLE, _SINGLE, _LAYER = "transformer_blocks.#", "single_transformer_blocks.#", "model.layers.#"
# "#" is a block's number. Where there are several targets, each takes an equal share of the rows.
_FLUX2: dict[str, str | tuple[str, ...]] = {
    "double_blocks.#.img_attn.qkv": tuple(f"{_DOUBLE}.attn.to_{name}" for name in "qkv"),
    "double_blocks.#.txt_attn.qkv": tuple(f"{_DOUBLE}.attn.add_{name}_proj" for name in "qkv"),
    "double_blocks.#.img_attn.proj": f"{_DOUBLE}.attn.to_out.0",
    "double_blocks.#.txt_attn.proj": f"{_DOUBLE}.attn.to_add_out",
    "double_blocks.#.img_mlp.0": f"{_DOUBLE}.ff.linear_in",
    "double_blocks.#.img_mlp.2": f"{_DOUBLE}.ff.linear_out",
    "double_blocks.#.txt_mlp.0": f"{_DOUBLE}.ff_context.linear_in",
    "double_blocks.#.txt_mlp.2": f"{_DOUBLE}.ff_context.linear_out",
    "single_blocks.#.linear1": f"{_SINGLE}.attn.to_qkv_mlp_proj",
    "single_blocks.#.linear2": f"{_SINGLE}.attn.to_out",
    "img_in": "x_embedder",
    "txt_in": "context_embedder",
    "time_in.in_layer": "time_guidance_embed.timestep_embedder.linear_1",
    "time_in.out_layer": "time_guidance_embed.timestep_embedder.linear_2",
    "guidance_in.in_layer": "time_guidance_embed.guidance_embedder.linear_1",
    "guidance_in.out_layer": "time_guidance_embed.guidance_embedder.linear_2",
    "double_stream_modulation_img.lin": "double_stream_modulation_img.linear",
    "double_stream_modulation_txt.lin": "double_stream_modulation_txt.linear",
    "single_stream_modulation.lin": "single_stream_modulation.linear",
    "final_layer.linear": "proj_out",
    "final_layer.adaLN_modulation.1": "norm_out.linear",
}
# Black Forest Labs has shift then scale there, and diffusers scale then shift.
_SWAPPED = "final_layer.adaLN_modulation.1"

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
_OTHERS = {
    **_BERT4TORCH,
    # Trained inside a wrapper whose attribute is "model".
    **{f"model.{theirs}": ours for theirs, ours in _BERT4TORCH.items()},
    **{f"blk.#.{theirs}": f"{_LAYER}.{ours}" for ours, theirs, _ in _DECODER_LAYER},
    "output": "lm_head",
    # Trained on a model with no head.
    **{f"layers.#.{ours}": f"{_LAYER}.{ours}" for ours, _, _ in _DECODER_LAYER},
    "embed_tokens": "model.embed_tokens",
}

# kohya writes "_" for "." too. These are the words whose underscores are their own.
_STABLE_DIFFUSION_WORDS = (
    "down_blocks up_blocks mid_block input_blocks middle_block output_blocks proj_in time_emb_proj conv_shortcut "
    "conv_in conv_out in_layers out_layers emb_layers skip_connection time_embedding text_model out_proj img_mod "
    "txt_mod proj_mlp cross_attn"
)
_WORDS = {*re.findall(r"\w+", f"{_FLUX2} {_OTHERS}"), *_STABLE_DIFFUSION_WORDS.split()}
_WORD = re.compile("(" + "|".join(sorted(_WORDS, key=lambda word: (-len(word), word))) + "|[^_]+)(?:_|$)")


@dataclass(frozen=True)
class Target:
    layer: str
    rows: Literal["swapped"] | tuple[int, int] | None = None
    """Which of the trainer's rows are this layer's: all, all with their halves swapped, or share i of n."""


def dotted(module: str, *, flattened: bool) -> str:
    """Puts back the dots that a trainer wrote as underscores."""
    if found := re.fullmatch(r"lora_te([12]?)_(.+)", module):
        return f"text_encoder{'_2' if found[1] == '2' else ''}.{dotted(found[2], flattened=True)}"
    if flattened or re.match(BFL_START, module):
        return ".".join(_WORD.findall(module.replace(".", "_")))
    return re.sub(r"\.processor\.(\w+)$", lambda found: f".{found[1]}" + (".0" if found[1] == "to_out" else ""), module)


def targets(module: str, *, flux2: bool) -> list[Target]:
    """`flux2` says that Black Forest Labs' names are FLUX.2's. FLUX.1 has the same ones for other layers."""
    number = re.search(r"\.(\d+)\.", module)
    general = module.replace(number[0], ".#.", 1) if number else module
    found = (_FLUX2.get(general) if flux2 else None) or _OTHERS.get(general)
    if found is None:
        # Mega-ASR has pairs under both names, and adds both to the one module.
        return [Target(re.sub(r"^thinker\.layers\.", "thinker.model.layers.", module))]
    names = [name.replace("#", number[1] if number else "") for name in ([found] if isinstance(found, str) else found)]
    if len(names) > 1:
        return [Target(name, (i, len(names))) for i, name in enumerate(names)]
    return [Target(names[0], "swapped" if general == _SWAPPED else None)]


def is_flux1(shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """By the layers that FLUX.2 lacks, and by an MLP four times the width, where klein's gated one is three."""
    telling = {"linear1": (21504, 3072), "linear2": (3072, 15360), "mlp.0": (12288, 3072), "mlp.2": (3072, 12288)}
    return any(
        re.search(r"_blocks\.\d+\.((img|txt)_mod\.lin|modulation\.lin)$|^single_transformer_blocks\.\d+\.proj_", module)
        or (
            re.match(BFL_START, module) and any(module.endswith(end) and shape == size for end, size in telling.items())
        )
        for module, shape in shapes.items()
    )


def bert4torch_modules(layers: int) -> dict[str, str]:
    """transformers' name for each of bert4torch's."""
    return {
        theirs.replace("#", str(i)): ours.replace("#", str(i))
        for theirs, ours in _BERT4TORCH.items()
        for i in range(layers)
    }


def is_embedding(layer: str) -> bool:
    """Whether it is an embedding, whose rows are looked up."""
    return re.search(r"(^|\.)(embed_tokens|embed_in|wte|wpe|shared|\w+_embeddings?|token_embd)$", layer) is not None
