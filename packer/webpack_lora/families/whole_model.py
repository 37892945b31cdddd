"""Tells a merged or fully tuned model from an adapter, and says what to do with it."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace

from ..adapters.containers.detect import read_container
from ..adapters.locate import PEFT_CONFIG, STANDARD_NAMES
from ..adapters.names import COPIES, role_of
from ..bases.checkpoint import CONFIG, PIPELINE_INDEX
from ..bases.component import Component, is_checkpoint_file
from ..formats import web_weights
from ..formats.folder import packed_format
from ..sources.source import Source
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from .choose_family import family_of_checkpoint, network_class
from .other_models import model_named

_SHARD = re.compile(r"(diffusion_pytorch_|pytorch_)?model-\d+-of-\d+\.\w+")


def is_whole_model(source: Source) -> bool:
    """It downloads no weights. Some trainers save a LoRA under a model's file name, beside the model's config."""
    files, file = source.files, source.file
    names = set(files.names())
    stands_for_folder = file is None or file.endswith(".json")
    if stands_for_folder and names & {*STANDARD_NAMES, PEFT_CONFIG}:
        return False
    if stands_for_folder and (PIPELINE_INDEX in names or packed_format(files) == web_weights.FORMAT):
        # A pipeline may have a LoRA at its root, or a copy of its transformer as one file.
        return not any(_may_be_adapter(files, name) for name in names if name.endswith(".safetensors"))
    own = {name for name in names if is_checkpoint_file(name) or _SHARD.fullmatch(name)}
    if CONFIG not in names or not any(map(is_checkpoint_file, names)) or not (stands_for_folder or file in own):
        return False
    return not _has_update(Component("", files, Config({}, files.label())).tensor_names_at_hand())


def _may_be_adapter(files: Files, name: str) -> bool:
    if files.download_bytes(name):
        return "lora" in name.lower()
    return _has_update(read_container(files.path(name), files.label(name)).tensors)


def _has_update(tensor_names: Iterable[str]) -> bool:
    return any(role not in COPIES for role in map(role_of, tensor_names) if role)


def whole_model_advice(source: Source) -> InputError:
    """Each command in it has to work, so a model that does not run is refused as that."""
    folder = replace(source, file=None)
    given = shlex.quote(source.folder_location)
    as_it_is = f"To ship it as it is, run `webpack-lora build --base {given}`."
    recover = f"To recover a LoRA, run `webpack-lora extract {given} --base ORIGINAL --rank 64 --out lora`."
    if packed_format(source.files):
        remedies = [as_it_is]
    elif (network := network_class(folder)) and not model_named(network):
        remedies = [recover]
    else:
        family_of_checkpoint(folder)
        remedies = [as_it_is, recover]
    return InputError("\n".join([f"{source.label} is a whole model, not LoRA.", *remedies]))
