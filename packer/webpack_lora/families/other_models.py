"""Common models that do not run, and how an adapter for each shows it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..adapters.modules import Shapes
from .flux2.names import is_flux1


@dataclass(frozen=True)
class Sign:
    """A layer that tells of a model."""

    name: str
    """A pattern for a part of its name, with underscores for dots, as kohya writes them."""
    inputs: int | None = None
    outputs: int | None = None

    def is_among(self, flattened: Shapes) -> bool:
        return any(
            self.outputs in (None, shape[0]) and self.inputs in (None, shape[1]) and re.search(self.name, name)
            for name, shape in flattened.items()
        )


@dataclass(frozen=True)
class OtherModel:
    label: str
    names: str
    """A pattern for how its names begin, in small letters and digits alone: in a header, a repository or a class."""
    signs: tuple[Sign, ...] = ()
    """Any one is enough. No family that runs may have such a layer."""


_UNET = r"(down_blocks|up_blocks|mid_block|input_blocks|middle_block|output_blocks)_"
# Its inputs are the text encoder's outputs, which each generation widened.
_CROSS_ATTENTION = rf"{_UNET}.*attn2_(processor_)?to_[kv]$"
_FLUX1 = "FLUX.1"
_DOUBLE = r"(?<!single_)transformer_blocks_"

# Where signs are shared, the earlier model has one that the later lacks.
OTHER_MODELS = (
    OtherModel(
        "SDXL",
        r"sdxl|stablediffusionxl",
        (Sign(_CROSS_ATTENTION, 2048), Sign(rf"{_UNET}.*transformer_blocks_[1-9]")),
    ),
    OtherModel("Stable Diffusion 2", r"(sd|stablediffusion)v?2", (Sign(_CROSS_ATTENTION, 1024),)),
    OtherModel("Stable Diffusion 1", r"(sd|stablediffusion)v?1", (Sign(_CROSS_ATTENTION, 768),)),
    OtherModel(
        "Stable Diffusion 3",
        r"(sd|stablediffusion)v?3",
        (
            Sign(r"joint_blocks_\d+_(x|context)_block"),
            *(Sign(rf"^{_DOUBLE}\d+_attn_(to_[qkv]|add_[qkv]_proj)$", width, width) for width in (1536, 2432)),
        ),
    ),
    OtherModel("Stable Diffusion", r"stablediffusion", (Sign(rf"{_UNET}.*transformer_blocks_0_attn[12]_"),)),
    OtherModel(
        "Wan",
        r"wan(2|$|model|pipeline|transformer|vace|imagetovideo)",
        (
            Sign(r"(^|model_)blocks_\d+_(self|cross)_attn_[qkvo]$"),
            *(Sign(r"^(transformer_)?blocks_\d+_attn2_to_q$", width, width) for width in (1536, 3072, 5120)),
        ),
    ),
    OtherModel(
        "HunyuanVideo",
        r"hunyuanvideo",
        (
            Sign(r"double_blocks_\d+_(img|txt)_(mlp_fc[12]|mod_linear)$"),
            Sign(r"single_blocks_\d+_modulation_linear$"),
            Sign(r"(context_embedder|txt_in_individual)_token_refiner_"),
            # FLUX.1 has the same blocks under diffusers' names, but only 19 of these.
            Sign(rf"{_DOUBLE}19_ff_net_0_proj$", 3072, 12288),
        ),
    ),
    OtherModel(
        "Qwen-Image",
        r"qwenimage",
        (
            Sign(rf"{_DOUBLE}\d+_(img|txt)_(mlp_net_0_proj|mod_1)$", 3072),
            Sign(rf"{_DOUBLE}[2-5]\d_attn_(to_[qkv]|add_[qkv]_proj)$", 3072, 3072),
        ),
    ),
    OtherModel(
        _FLUX1,
        r"flux(1|kontext|pipeline|fill|transformer)",
        (
            Sign(r"single_transformer_blocks_\d+_attn_to_[qkv]$", 3072),
            Sign(rf"{_DOUBLE}\d+_ff_net_0_proj$", 3072, 12288),
        ),
    ),
    OtherModel(
        "FLUX.2-dev",
        r"flux2(dev|pipeline)",
        (Sign(r"_attn_(add_q_proj|to_qkv_mlp_proj)$", 6144), Sign(r"_attn_to_k$", 6144, 6144)),
    ),
    OtherModel("Lumina", r"lumina"),
    OtherModel("Chroma", r"chroma"),
    OtherModel("FramePack", r"framepack"),
    OtherModel("HunyuanImage", r"hunyuanimage"),
    OtherModel("HiDream", r"hidream"),
    OtherModel("Kandinsky", r"kandinsky"),
    OtherModel("LTX-Video", r"ltx"),
    OtherModel("PixArt", r"pixart"),
    OtherModel("Stable Cascade", r"stablecascade"),
)

HEADER_KEYS = ("modelspec.architecture", "ss_base_model_version")
# ai-toolkit writes this for any model that it has no other name for.
_SAYS_NOTHING = ("sd_1.5", "unknown", "")


def model_named(name: str) -> str | None:
    """By a class, a repository, a path or a header's value."""
    last = re.split(r"[/\\]", name.partition("@")[0].rstrip("/\\"))[-1]
    plain = re.sub(r"[^a-z0-9]", "", last.lower())
    return next((model.label for model in OTHER_MODELS if re.match(model.names, plain)), None)


def header_names(metadata: Mapping[str, str]) -> dict[str, str]:
    """What a file's header calls its base, by the key that says so."""
    stated = {key: metadata.get(key, "").partition("/")[0][:100] for key in HEADER_KEYS}
    return {key: value for key, value in stated.items() if value not in _SAYS_NOTHING}


def model_with_layers(shapes: Shapes) -> str | None:
    flattened = {name.replace(".", "_"): shape for name, shape in shapes.items()}
    found = (model.label for model in OTHER_MODELS if any(sign.is_among(flattened) for sign in model.signs))
    return next(found, _FLUX1 if is_flux1(shapes) else None)
