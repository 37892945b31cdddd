"""A checkpoint that also sees or hears, of which only the text model runs."""

import re

from ...adapters.modules import ModuleNames
from .names import decoder_names

TEXT_BODY = "model.language_model"
STORED_PREFIXES = {"language_model.model.": f"{TEXT_BODY}.", "language_model.lm_head": "lm_head"}
"""transformers had these names until 4.52, and still saves some models under them."""
_OTHER_NETWORKS = r"vision_tower|vision_model|visual|audio_tower|multi_modal_projector|embed_vision|embed_audio"

# An adapter may have been trained on the text model alone, or on the whole of it.
_MOVED_INSIDE = {f"model.{name}": f"{TEXT_BODY}.{name}" for name in ("layers.", "embed_tokens", "norm", "per_layer_")}
INSIDE_NAMES = (decoder_names(TEXT_BODY), ModuleNames(renamed_prefixes=STORED_PREFIXES | _MOVED_INSIDE))
ALONE_NAMES = ModuleNames(
    renamed_prefixes={f"{TEXT_BODY}.": "model.", "language_model.model.": "model.", "language_model.lm_head": "lm_head"}
)


def other_network(layer: str) -> str | None:
    """A pattern for the network that has this layer, if it is one that text never reaches."""
    found = re.match(rf"(?:model\.)?({_OTHER_NETWORKS})\b", layer)
    return f"*{found[1]}.*" if found else None
