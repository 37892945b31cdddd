"""The families that run."""

from ..adapters.modules import Naming
from ..bases.architecture import Architecture
from ..support.errors import CannotRun
from .family import Family
from .flux2.klein import Klein
from .gemma3 import Gemma3
from .gemma4 import Gemma4
from .gpt2 import Gpt2
from .granite import Granite
from .lfm2 import Lfm2
from .llama import Llama
from .mistral import Mistral
from .pack_only import PACK_ONLY_NAMES
from .phi3 import Phi3
from .qwen3_5 import Qwen35
from .qwen3_asr.qwen3_asr import Qwen3Asr
from .smollm3 import SmolLM3
from .whisper.whisper import Whisper
from .z_image.z_image import ZImage

FAMILIES: list[Family] = [
    Klein(),
    ZImage(),
    Llama(),
    Qwen35(),
    Mistral(),
    Gemma3(),
    Gemma4(),
    Phi3(),
    SmolLM3(),
    Granite(),
    Lfm2(),
    Gpt2(),
    Whisper(),
    Qwen3Asr(),
]
NAMING = Naming([*(table for family in FAMILIES for table in family.module_names), *PACK_ONLY_NAMES])
"""Reads an adapter whose base is not known yet."""


def family_of(architecture: Architecture) -> Family:
    return family_named(architecture.task, architecture.name, "This base")


def family_named(task: str, name: str, label: str) -> Family:
    """By a manifest's `pipeline` and `family`."""
    for family in FAMILIES:
        if family.task == task and name in family.manifest_names:
            return family
    raise CannotRun(
        f"{label} is a {task} model of the family {name!r}, which this release lacks.\nUpgrade webpack-lora."
    )
