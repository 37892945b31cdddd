"""What trainers call the modules of Z-Image's transformer. Most follow diffusers, and ComfyUI has Lumina's names."""

import re

from ...adapters.modules import ModuleNames, Shapes

_BLOCKS = ("layers", "noise_refiner", "context_refiner")
# Other models have a `feed_forward.w1` too.
_OWN_LAYER = (
    r"layers\.\d+\.(attention\.(to_|qkv$|out$)|adaLN_modulation\.)"
    r"|(noise|context)_refiner\.|(t|cap|all_x)_embedder\.|all_final_layer\."
)
_ALIASES: dict[str, str | tuple[str, ...]] = {
    **{f"{path}.#.attention.qkv": tuple(f"{path}.#.attention.to_{name}" for name in "qkv") for path in _BLOCKS},
    **{f"{path}.#.attention.out": f"{path}.#.attention.to_out.0" for path in _BLOCKS},
    **{f"{path}.#.attention.{of}_norm": f"{path}.#.attention.norm_{of}" for path in _BLOCKS for of in "qk"},
    # As musubi-tuner's converter leaves it.
    **{f"{path.replace('_', '.')}.#.adaLN.modulation.0": f"{path}.#.adaLN_modulation.0" for path in _BLOCKS},
    "x_embedder": "all_x_embedder.2-1",
    "final_layer.linear": "all_final_layer.2-1.linear",
    "final_layer.adaLN_modulation.1": "all_final_layer.2-1.adaLN_modulation.1",
}


def has_z_images_names(shapes: Shapes) -> bool:
    return any(re.match(_OWN_LAYER, module) for module in shapes)


def _is_lookalike(shapes: Shapes) -> bool:
    """FLUX.2 has an `x_embedder` and a `final_layer` too. Lumina 2 has every name, but fewer keys than queries."""
    grouped = any(module.endswith(".attention.qkv") and rows != 3 * cols for module, (rows, cols) in shapes.items())
    return grouped or not has_z_images_names(shapes)


Z_IMAGE_NAMES = ModuleNames(
    aliases=_ALIASES,
    redundant_aliases=r"\.attention\.(qkv|out)$",
    words=["feed_forward", "t_embedder", "cap_embedder"],
    # musubi-tuner's converter leaves a dot for each underscore that it does not know.
    renamed_prefixes={"noise.refiner.": "noise_refiner.", "context.refiner.": "context_refiner."},
    diffusion_layers=(
        r"layers\.\d+\.(?:attention\.(?:to_|qkv\b|out\b)|feed_forward\.w[123]\b|adaLN_modulation\b)"
        r"|(?:noise|context)_refiner\."
    ),
    is_lookalike=_is_lookalike,
    diffusers_components={"transformer": _OWN_LAYER},
)
