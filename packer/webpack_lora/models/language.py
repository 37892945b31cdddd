"""A transformers language model."""

from ..config import Config
from ..files import Files
from .checkpoint import Checkpoint
from .component import Component
from .llama import plan_decoder

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"


def plan_language_model(files: Files) -> Checkpoint:
    part = Component("", files, Config.read(files, CONFIG))
    model = plan_decoder(part)
    stop_tokens = saved_stop_tokens(files) or part.config.integers("eos_token_id", [], least=0)
    defaults = {"system": None, "max_new_tokens": 256, "stop_tokens": stop_tokens}
    return Checkpoint("chat", model, defaults, [part], {CONFIG: part.config}, files)


def saved_stop_tokens(files: Files) -> list[int]:
    return Config.read_if_there(files, GENERATION_CONFIG).integers("eos_token_id", [], least=0)
