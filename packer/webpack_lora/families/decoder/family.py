"""A language model, as transformers or bert4torch describes it."""

from ...bases.checkpoint import Checkpoint
from ...bases.component import Component
from ...support.config import Config
from ...support.files import Files
from ..llama import FAMILIES, plan_decoder
from .bert4torch import BERT4TORCH_CONFIG, as_transformers, pairs_are_adjacent, stored_names

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"


def plan_language_model(files: Files, chosen: str | None = None) -> Checkpoint:
    """`chosen` is the config that the user named, if any."""
    if _described_by_bert4torch(files, chosen):
        theirs = Config.read(files, BERT4TORCH_CONFIG)
        part = Component("", files, as_transformers(theirs), stored_names=stored_names(theirs))
        model = plan_decoder(part)
        if pairs_are_adjacent(theirs):
            # Also in the shipped config, from which the oracle learns it.
            model["rope_pairs"], part.config.data["rope_rank"] = "adjacent", "adjacent"
    else:
        part = Component("", files, Config.read(files, CONFIG))
        part.config.only("rope_rank")
        model = plan_decoder(part)
    stop_tokens = saved_stop_tokens(files) or part.config.integers("eos_token_id", [], least=0)
    defaults = {"system": None, "max_new_tokens": 256, "stop_tokens": stop_tokens}
    return Checkpoint("chat", model, defaults, [part], {CONFIG: part.config}, files)


def _described_by_bert4torch(files: Files, chosen: str | None) -> bool:
    """A folder often has both. Only bert4torch's can say that the tensors have other names."""
    if chosen in (CONFIG, BERT4TORCH_CONFIG) or BERT4TORCH_CONFIG not in files.names():
        return chosen == BERT4TORCH_CONFIG
    family = Config.read_if_there(files, CONFIG).text("model_type", "")
    return family not in FAMILIES or Config.read(files, BERT4TORCH_CONFIG).has("mapping")


def saved_stop_tokens(files: Files) -> list[int]:
    return Config.read_if_there(files, GENERATION_CONFIG).integers("eos_token_id", [], least=0)
