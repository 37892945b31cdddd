"""Architectures that do not run, but whose adapters `pack` and `inspect` read."""

from collections.abc import Iterable

from ..adapters.modules import GgufLayout, ModuleNames

_STABLE_DIFFUSION_WORDS = (
    "down_blocks up_blocks mid_block input_blocks middle_block output_blocks proj_in time_emb_proj conv_shortcut "
    "conv_in conv_out in_layers out_layers emb_layers skip_connection time_embedding text_model out_proj cross_attn"
)
_STABLE_DIFFUSION = ModuleNames(
    words=_STABLE_DIFFUSION_WORDS.split(),
    diffusers_components={"unet": r"(down_blocks|up_blocks|mid_block|conv_in|conv_out)\b"},
)
_FLUX1 = ModuleNames(words=["img_mod", "txt_mod", "proj_mlp"])
_GEMMA = ModuleNames(gguf_architectures=dict.fromkeys(("gemma", "gemma2", "gemma3"), GgufLayout()))

PACK_ONLY_NAMES = (_STABLE_DIFFUSION, _FLUX1, _GEMMA)


def model_by_names(layers: Iterable[str]) -> str | None:
    """The model that these layers belong to, for a file that gives no shapes."""
    return "Qwen3-ASR" if any(name.startswith("thinker.audio_tower.") for name in layers) else None
