"""Who wrote a file, by the name of one of its factors. How it is read does not depend on this."""

import re
from dataclasses import dataclass
from typing import Literal

from .modules import Naming


@dataclass(frozen=True)
class Dialect:
    name: str
    pattern: str
    """In it, <original> and <diffusion> stand for `ModuleNames.original_code` and `diffusion_layers`."""
    scale: Literal["in the file", "beside the file", "lost"] = "in the file"
    """Where the trainer keeps the scale. One that keeps it in the file and wrote none means 1."""


GGUF = Dialect("llama.cpp", r"\.weight\.lora_[ab]$")
MLX = Dialect("MLX", r"\.lora_[ab]$", "beside the file")
PEFT = Dialect("PEFT", "", "beside the file")
DIFFUSERS = Dialect("diffusers", r"^(transformer|unet|text_encoder(_\d)?)\..*\.lora_(A|B|magnitude_vector)\b")
_PEFT_PREFIX = r"^base_model\.model\.(?!<original>)"
_DIALECTS = (
    GGUF,
    MLX,
    Dialect("MobileTransformers", r"^backbone\..*\.lora_[AB]\.\w+\.weight", "beside the file"),
    Dialect("bert4torch", r"\bdecoderLayer\.", "lost"),
    Dialect("LoKr", rf"{_PEFT_PREFIX}.*\.lokr_w", "beside the file"),
    Dialect("LoHa", rf"{_PEFT_PREFIX}.*\.hada_w", "beside the file"),
    Dialect("LoKr", r"\.lokr_w"),
    Dialect("LoHa", r"\.hada_w"),
    Dialect("ComfyUI", r"^(lora_transformer_|lycoris_|text_encoders\.)|\.diff(_b)?$"),
    Dialect("old diffusers", r"(_lora|\.lora|\.lora_linear_layer)\.(down|up)\.weight$"),
    Dialect("kohya", r"^lora_(unet|te\d?)_"),
    Dialect("musubi", r"^diffusion_model\..*\.(img|txt)_(attn|mlp)_"),
    Dialect("ai-toolkit", r"^(model\.)?diffusion_model\."),
    # Its alpha is always the rank.
    Dialect("DiffSynth", r"^(pipe\.|<diffusion>).*\.lora_[AB]\.default\.weight$"),
    Dialect("fal", r"^base_model\.model\.<original>"),
    Dialect("OneTrainer", r"\.lora_(down|up)\.weight$|^<original>"),
    Dialect(PEFT.name, r"^transformer\.h\.", PEFT.scale),
    DIFFUSERS,
    PEFT,
)


def recognise(factor_names: list[str], naming: Naming) -> Dialect:
    """The dialect of most of them."""
    patterns = {
        each: each.pattern.replace("<original>", naming.original_code).replace("<diffusion>", naming.diffusion_layers)
        for each in _DIALECTS
    }
    found = [next(each for each, pattern in patterns.items() if re.search(pattern, name)) for name in factor_names]
    # Single blocks look alike in musubi's and ai-toolkit's files, so one telling name outweighs them.
    return min(set(found), key=lambda each: (each.name != "musubi", -found.count(each), _DIALECTS.index(each)))
