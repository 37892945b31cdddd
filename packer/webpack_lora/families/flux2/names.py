"""What trainers call the modules of FLUX.2's transformer. Most follow Black Forest Labs' own code."""

import re

from ...adapters.modules import ModuleNames, Shapes
from ..z_image.names import has_z_images_names

_ORIGINAL_CODE = r"((double|single)_blocks[._]|(img|txt|time|guidance)_in\b|final_layer[._]|\w+_modulation\w*\.lin\b)"

_DOUBLE, _SINGLE = "transformer_blocks.#", "single_transformer_blocks.#"
_IMAGE_QKV = tuple(f"{_DOUBLE}.attn.to_{name}" for name in "qkv")
_TEXT_QKV = tuple(f"{_DOUBLE}.attn.add_{name}_proj" for name in "qkv")
_HEAD_NORMS = {
    "double_blocks.#.img_attn": f"{_DOUBLE}.attn.norm",
    "double_blocks.#.txt_attn": f"{_DOUBLE}.attn.norm_added",
    "single_blocks.#": f"{_SINGLE}.attn.norm",
}
_ALIASES: dict[str, str | tuple[str, ...]] = {
    "double_blocks.#.img_attn.qkv": _IMAGE_QKV,
    "double_blocks.#.txt_attn.qkv": _TEXT_QKV,
    # diffusers' names where it has fused those, and those in OneTrainer's backups.
    **{f"{_DOUBLE}.attn.{fused}": _IMAGE_QKV for fused in ("to_qkv", "qkv")},
    **{f"{_DOUBLE}.attn.{fused}": _TEXT_QKV for fused in ("to_added_qkv", "added_qkv")},
    "double_blocks.#.img_attn.proj": f"{_DOUBLE}.attn.to_out.0",
    "double_blocks.#.txt_attn.proj": f"{_DOUBLE}.attn.to_add_out",
    "double_blocks.#.img_mlp.0": f"{_DOUBLE}.ff.linear_in",
    "double_blocks.#.img_mlp.2": f"{_DOUBLE}.ff.linear_out",
    "double_blocks.#.txt_mlp.0": f"{_DOUBLE}.ff_context.linear_in",
    "double_blocks.#.txt_mlp.2": f"{_DOUBLE}.ff_context.linear_out",
    "single_blocks.#.linear1": f"{_SINGLE}.attn.to_qkv_mlp_proj",
    "single_blocks.#.linear2": f"{_SINGLE}.attn.to_out",
    **{
        f"{theirs}.norm.{kind}_norm{scale}": f"{ours}_{kind[0]}"
        for theirs, ours in _HEAD_NORMS.items()
        for kind in ("query", "key")
        # ComfyUI once kept the parameter's own name.
        for scale in ("", ".scale")
    },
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


def is_flux1(shapes: Shapes) -> bool:
    """By the layers that FLUX.2 lacks, and by an MLP four times the width, where klein's gated one is three."""
    telling = {"linear1": (21504, 3072), "linear2": (3072, 15360), "mlp.0": (12288, 3072), "mlp.2": (3072, 12288)}
    return any(
        re.search(r"_blocks\.\d+\.((img|txt)_mod\.lin|modulation\.lin)$|^single_transformer_blocks\.\d+\.proj_", module)
        or (
            re.match(_ORIGINAL_CODE, module)
            and any(module.endswith(end) and shape == size for end, size in telling.items())
        )
        for module, shape in shapes.items()
    )


FLUX2_NAMES = ModuleNames(
    aliases=_ALIASES,
    # Black Forest Labs has shift then scale there, and diffusers scale then shift.
    swapped=["final_layer.adaLN_modulation.1"],
    original_code=_ORIGINAL_CODE,
    # ComfyUI's Z-Image has a `final_layer` too.
    is_lookalike=lambda shapes: is_flux1(shapes) or has_z_images_names(shapes),
    diffusers_components={
        "transformer": r"(single_)?transformer_blocks\.|(x|context)_embedder$|time_guidance_embed\."
        r"|\w+_stream_modulation|(norm|proj)_out\b"
    },
)
