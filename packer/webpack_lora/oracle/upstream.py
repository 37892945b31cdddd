"""Makes upstream's text models and tokenizers, from a site's configs or from the sources."""

import codecs
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from ..bases.checkpoint import Checkpoint
from ..bases.component import Component
from ..bases.tokenizer import (
    ADDED_TOKENS,
    CONFIG_FILE,
    TOKENIZER_FILES,
    is_whole,
    own_settings,
    own_vocabulary,
    processor_template,
    read_template,
    tokenizer_settings,
)
from ..support.config import Config, json_bytes
from ..support.files import Files
from .empty import empty_weights

_HOW_TO_RUN = ("attn_implementation", "_attn_implementation", "return_dict")


def text_config(settings: dict[str, Any]) -> Any:
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(_for_the_oracle(settings))


def _for_the_oracle(settings: dict[str, Any]) -> dict[str, Any]:
    """A copy, since transformers writes into it. It lacks the settings that change no result and could fail here."""
    kept: dict[str, Any] = {
        key: _for_the_oracle(value) if isinstance(value, dict) else deepcopy(value)
        for key, value in settings.items()
        if key not in _HOW_TO_RUN
    }
    if isinstance(pad := kept.get("pad_token_id"), int) and pad >= (kept.get("vocab_size") or math.inf):
        kept["pad_token_id"] = None
    # Where a model has no window, its attention ignores this setting, though `generate` would trim its cache to it.
    kind, classes = kept.get("model_type"), transformers.CONFIG_MAPPING
    if kind in classes and not hasattr(classes[kind], "sliding_window"):
        kept.pop("sliding_window", None)
    return kept


def _text_model_class(settings: dict[str, Any]) -> Any:
    """A model that also sees or hears is made whole, so that its modules have the names that its adapters use."""
    return transformers.AutoModelForImageTextToText if "text_config" in settings else transformers.AutoModelForCausalLM


def empty_text_model(settings: dict[str, Any]) -> Any:
    with empty_weights():
        return _text_model_class(settings).from_config(text_config(settings), dtype=torch.float32).eval()


def original_text_model(part: Component) -> Any:
    return original_model(_text_model_class(part.config.data), part)


def original_model(model_class: Any, part: Component) -> Any:
    config = text_config(part.config.data)
    if part.stored_names:
        state: dict[str, torch.Tensor] = {}
        for name in part.weights_files(everything=True):
            state |= transformers.modeling_utils.load_state_dict(str(part.files.path(name)))
        # Only the automatic classes make this method public.
        from_config = getattr(model_class, "from_config", None) or model_class._from_config
        model = from_config(config, dtype=torch.float32).eval()
        model.load_state_dict({name: state[part.stored_name(part.tied.get(name, name))] for name in model.state_dict()})
        return model
    return model_class.from_pretrained(local_folder(part), config=config, dtype=torch.float32, variant=variant(part))


def local_folder(part: Component) -> Path:
    """The folder with all of a network's weights, which upstream's loaders insist on."""
    paths = [part.files.path(name) for name in part.weights_files(everything=True)]
    return paths[0].parent


def variant(part: Component) -> str | None:
    stem = part.weights_files()[0].split(".")
    return stem[1].split("-")[0] if len(stem) > 2 else None


def original_tokenizer(source: Checkpoint, own: Files | None, scratch: Path) -> Any:
    """The source's tokenizer as transformers loads it, with any files that an adapter brings in place of the base's."""
    folders = [own] if own and is_whole(own) else [source.tokenizer_files, *([own] if own else [])]
    scratch.mkdir()
    for files in folders:
        if (scratch / "tokenizer.json").exists():
            _replace_vocabulary(scratch / "tokenizer.json", files)
        for name in set(TOKENIZER_FILES) & set(files.names()):
            # transformers stumbles on a byte-order mark.
            (scratch / name).write_bytes(files.path(name).read_bytes().removeprefix(codecs.BOM_UTF8))
    amendments = own_settings(folders[1]).data if folders[1:] else {}
    for name in (CONFIG_FILE, "special_tokens_map.json"):
        if settings := tokenizer_settings(folders[0], name).data:
            named = {key: value for key, value in amendments.items() if name == CONFIG_FILE or key in settings}
            (scratch / name).write_bytes(json_bytes(settings | named))
    config = text_config(source.components[0].config.data)
    tokenizer = transformers.AutoTokenizer.from_pretrained(scratch, config=config)
    if own is not None:
        added = Config.read_if_there(own, ADDED_TOKENS).data
        tokenizer.add_tokens(sorted(added.keys() - tokenizer.get_vocab().keys(), key=added.__getitem__))
        tokenizer.chat_template = read_template(own) or read_template(source.tokenizer_files)
    tokenizer.chat_template = tokenizer.chat_template or processor_template(source.tokenizer_files)
    return tokenizer


def _replace_vocabulary(definition: Path, own: Files) -> None:
    """transformers reads tokenizer.json alone where there is one, so an adapter's vocabulary goes into it."""
    whole = Config.parse(definition.read_bytes(), definition.name).data
    whole["model"] |= own_vocabulary(own)
    definition.write_bytes(json_bytes(whole))


@contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings(), torch.no_grad(), ExitStack() as stack:
        warnings.simplefilter("ignore")
        libraries: list[Any] = [transformers.utils.logging, diffusers.utils.logging]
        for library in libraries:
            stack.callback(library.set_verbosity, library.get_verbosity())
            library.set_verbosity(logging.ERROR)
            if library.is_progress_bar_enabled():
                stack.callback(library.enable_progress_bar)
                library.disable_progress_bar()
        yield
