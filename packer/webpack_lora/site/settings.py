"""A site's settings and tokenizer, from its base, its adapters and the user's choices."""

from collections.abc import Sequence
from typing import Any

from ..adapters.source import AdapterSource
from ..bases.base import Base
from ..bases.checkpoint import saved_stop_tokens
from ..bases.tokenizer import Tokenizer, adapter_tokenizer
from ..support.errors import InputError
from ..support.progress import log
from ..support.units import parse_picture_size
from .recipe import Recipe

LONGEST_PROMPT = 8192
LONGEST_SIDE = 4096
MOST_STEPS = 1000


def choose_tokenizer(base: Base, adapters: Sequence[AdapterSource]) -> tuple[Tokenizer, AdapterSource | None]:
    """The site's tokenizer, and the adapter that it came with unless it is the base's."""
    usual = base.tokenizer()
    brought = [
        (own, adapter)
        for adapter in adapters
        if (own := adapter_tokenizer(adapter.tokenizer_files, usual, base.architecture.tokenizer_class)) != usual
    ]
    for tokenizer, adapter in brought[1:]:
        if tokenizer != brought[0][0]:
            raise InputError(
                f"{brought[0][1].label} and {adapter.label} bring different tokenizers or chat templates.\n"
                "A site has one tokenizer, so build a site for each."
            )
    return brought[0] if brought else (usual, None)


def site_settings(
    recipe: Recipe, base: Base, tokenizer: Tokenizer, adapters: Sequence[AdapterSource]
) -> dict[str, Any]:
    chat = base.architecture.task == "chat"
    misplaced: dict[str, object] = {"system": None if chat else recipe.system}
    if chat:
        misplaced |= {
            key: getattr(recipe, key) for key in ("prompt_length", "text_layers", "size", "guidance", "references")
        }
        misplaced["steps"] = next((each.steps for each in recipe.adapters if each.steps is not None), recipe.steps)
    for key, value in misplaced.items():
        if value is not None:
            raise InputError(
                f"--{key.replace('_', '-')} does not apply to {base.source.label}, a {base.architecture.task} model."
            )
    return _chat_settings(recipe, base, tokenizer, adapters) if chat else _image_settings(recipe, base, tokenizer)


def _chat_settings(
    recipe: Recipe, base: Base, tokenizer: Tokenizer, adapters: Sequence[AdapterSource]
) -> dict[str, Any]:
    if recipe.system is not None and "chat_template" not in tokenizer.settings:
        raise InputError(f"{base.source.label} has no chat template, so --system has nowhere to go.")
    saved = (saved_stop_tokens(files) for adapter in adapters if (files := adapter.tokenizer_files))
    stop_tokens = next(filter(None, saved), None) or base.defaults["stop_tokens"]
    # An adapter that teaches a model to chat often brings the token that ends a turn.
    end = tokenizer.settings.get("eos_token")
    if end and (not stop_tokens or end != base.tokenizer().settings.get("eos_token")):
        stop_tokens = sorted({*stop_tokens, tokenizer.ids()[end]})
    system = recipe.system
    if system is None and len(adapters) == 1 and adapters[0].page_text.system and "chat_template" in tokenizer.settings:
        system = adapters[0].page_text.system
        log.info("Using the system prompt in the model card of %s. --system overrides it.", adapters[0].source.label)
    return {**base.defaults, "system": system or None, "stop_tokens": stop_tokens}


def _image_settings(recipe: Recipe, base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
    where = f"The tokenizer of {base.source.label}"
    for key in {"chat_template", "pad_token"} - tokenizer.settings.keys():
        raise InputError(f"{where} has no {key}, which klein's pipeline needs.")
    for key in ("padding_side", "truncation_side"):
        if tokenizer.settings[key] != "right":
            raise InputError(f"{where} sets {key} to {tokenizer.settings[key]!r}, which is not implemented.")
    settings = dict(base.defaults)
    if recipe.prompt_length is not None:
        settings["prompt_length"] = _within("--prompt-length", recipe.prompt_length, LONGEST_PROMPT)
    if recipe.size is not None:
        settings["width"], settings["height"] = sides = parse_picture_size(recipe.size)
        multiple = 2 ** base.architecture.model["vae"]["levels"]
        if any(_within("Each side of --size", side, LONGEST_SIDE) % multiple for side in sides):
            raise InputError(f"Each side of --size must be a multiple of {multiple}, unlike {recipe.size}.")
    if recipe.steps is not None:
        settings["steps"] = _within("steps", recipe.steps, MOST_STEPS)
    if recipe.guidance is not None:
        settings["guidance"] = recipe.guidance
    if recipe.references is not None:
        settings["references"] = recipe.references
    for adapter in recipe.adapters:
        if adapter.steps is not None:
            _within("--steps", adapter.steps, MOST_STEPS)
    return settings


def model_facts(base: Base, tokenizer: Tokenizer) -> dict[str, Any]:
    """What a page needs to know beyond site.json."""
    facts = {"tokenizer_bytes": sum(map(len, tokenizer.assets().values()))}
    if base.architecture.task == "chat":
        return facts | {"template": "chat", "templated": "chat_template" in tokenizer.settings}
    limits = {"template": "picture", "longest_side": LONGEST_SIDE, "most_steps": MOST_STEPS}
    return (
        facts
        | limits
        | {
            "side_multiple": 2 ** base.architecture.model["vae"]["levels"],
            "guided": not base.architecture.model["distilled"],
        }
    )


def _within(name: str, value: int, most: int) -> int:
    if not 1 <= value <= most:
        raise InputError(f"{name} must be from 1 to {most}, not {value}.")
    return value
