"""The files that go beside an extracted adapter's weights."""

import yaml

from ..bases.architecture import Architecture
from ..bases.checkpoint import Checkpoint
from ..bases.generation import GENERATION_CONFIG, generation_config
from ..bases.tokenizer import TOKENIZER_FILES, adapter_tokenizer, has_tokenizer, read_tokenizer, spoken_request
from ..bases.tokenizer_difference import tokenizer_difference
from ..sources.model_card import read_card
from ..sources.source import Source
from ..support.config import Config, json_bytes
from ..support.files import Files
from .writers import base_name

CARD = "README.md"
_OLDER_SETTINGS = ("forced_decoder_ids", "suppress_tokens", "begin_suppress_tokens")


def changed_files(tuned: Checkpoint, base: Checkpoint) -> dict[str, bytes]:
    """The tuned model's tokenizer and generation settings, each unless it is the base's."""
    ours, theirs = tuned.tokenizer_files, base.tokenizer_files
    files = _read(ours, *TOKENIZER_FILES)
    if files and has_tokenizer(theirs) and not _acts_differently(ours, theirs, base.architecture):
        files = {}
    if tuned.defaults != base.defaults and (older := _settings_in_model_config(tuned)):
        return files | {GENERATION_CONFIG: json_bytes(generation_config(ours).data | older)}
    return files if _generation(ours) == _generation(theirs) else files | _read(ours, GENERATION_CONFIG)


def card_and_licences(tuned: Source, base: Source) -> dict[str, bytes]:
    """A diffusers adapter has no other place to name its base."""
    card = read_card(tuned.files)
    header = {key: text for key in ("license", "license_name", "instance_prompt") if (text := card.text(key))}
    text = yaml.safe_dump({"base_model": base_name(base), **header}, allow_unicode=True)
    return card.licence_files | {CARD: f"---\n{text}---\n".encode()}


def _acts_differently(ours: Files, theirs: Files, architecture: Architecture) -> bool:
    """transformers rewrites a tokenizer's files whenever it saves them, so their bytes say nothing."""
    if spoken_request(ours).data != spoken_request(theirs).data:
        return True
    usual = read_tokenizer(theirs, architecture.tokenizer_class)
    own = adapter_tokenizer(ours, usual, architecture.tokenizer_class)
    return tokenizer_difference(own, usual, pads_prompts=True) is not None


def _settings_in_model_config(model: Checkpoint) -> dict[str, object]:
    """Those that count, and that an older transformers saved in config.json, which an adapter does not have."""
    saved, in_effect = _generation(model.tokenizer_files), model.configs.get(GENERATION_CONFIG, Config({}, ""))
    return {key: in_effect.data[key] for key in _OLDER_SETTINGS if in_effect.has(key) and saved.get(key) is None}


def _read(files: Files, *names: str) -> dict[str, bytes]:
    return {name: files.path(name).read_bytes() for name in names if name in files.names()}


def _generation(files: Files) -> dict[str, object]:
    return generation_config(files).data | {"transformers_version": None}
