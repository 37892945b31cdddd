"""What a site is to be made of: `build`'s arguments, over those in webpack-lora.toml."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from ..formats.rounding import Budget
from ..sources.source import Location
from ..support.config import Config
from ..support.errors import InputError

DEFAULT_CONFIG = "webpack-lora.toml"
MOST_REFERENCES = 10


@dataclass(frozen=True)
class AdapterRecipe:
    source: Location
    name: str | None = None
    alpha: float | None = None
    rank: int | None = None
    max_error: float | None = None
    skip: Sequence[str] = ()
    strength: float = 1.0
    steps: int | None = None
    enabled: bool | None = None
    description: str | None = None
    license: str | None = None
    trigger_words: Sequence[str] | None = None


@dataclass(frozen=True)
class Recipe:
    adapters: Sequence[AdapterRecipe] = ()
    base: Location | None = None
    rank: int | None = None
    max_error: float | None = None
    merge: bool = False
    quant: str | None = None
    shard_size: int | str | None = None
    system: str | None = None
    prompt_length: int | None = None
    text_layers: Sequence[int] | None = None
    size: str | None = None
    steps: int | None = None
    guidance: float | None = None
    references: int | None = None
    title: str | None = None
    description: str | None = None
    license: str | None = None
    examples: Sequence[str] | None = None
    template: Location | None = None
    converter: bool = True
    host: str | None = None
    base_url: str | None = None


R = TypeVar("R", Recipe, AdapterRecipe, Budget)


def overridden(recipe: R, **given: Any) -> R:
    return replace(recipe, **{key: value for key, value in given.items() if value is not None})


def read_recipe(path: Path) -> Recipe:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        config = Config(tomllib.loads(path.read_text("utf-8-sig")), str(path))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    config.only_keys(["adapter", *(field.name for field in fields(Recipe) if field.name != "adapters")])
    recipe = Recipe([_adapter(table, path.parent) for table in config.sections("adapter")])
    readers = {
        "base": lambda key: _beside(path.parent, config.text(key)),
        "rank": config.integer,
        "max_error": config.number,
        "merge": config.flag,
        "quant": config.text,
        "shard_size": config.data.get,
        "system": config.text,
        "prompt_length": config.integer,
        "text_layers": config.integers,
        "size": lambda key: str(config.data[key]),
        "steps": config.integer,
        "guidance": config.number,
        "references": lambda key: config.integer(key, least=0, most=MOST_REFERENCES),
        "title": config.text,
        "description": config.text,
        "license": config.text,
        "examples": config.texts,
        "converter": config.flag,
        "host": config.text,
        "base_url": config.text,
        "template": lambda key: path.parent / config.text(key),
    }
    return overridden(recipe, **_given(config, readers))


def _adapter(table: Config, folder: Path) -> AdapterRecipe:
    table.only_keys([field.name for field in fields(AdapterRecipe)])
    readers = {
        "name": table.text,
        "alpha": table.number,
        "rank": table.integer,
        "max_error": table.number,
        "skip": table.texts,
        "strength": table.number,
        "steps": table.integer,
        "enabled": table.flag,
        "description": table.text,
        "license": table.text,
        "trigger_words": table.texts,
    }
    return overridden(AdapterRecipe(_beside(folder, table.text("source"))), **_given(table, readers))


def _given(config: Config, readers: dict[str, Any]) -> dict[str, Any]:
    return {key: read(key) for key, read in readers.items() if config.has(key)}


def _beside(folder: Path, location: str) -> str:
    """A path in the file is relative to the file. Anything else may be a repository's name."""
    return os.fspath(folder / location) if (folder / location).exists() else location
