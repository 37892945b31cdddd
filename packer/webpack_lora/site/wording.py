"""The text of a site: the user's own, else what its adapters say about themselves."""

from collections.abc import Sequence
from typing import Any

from ..adapter_source import AdapterSource
from ..blurb import Blurb
from .recipe import AdapterRecipe, Recipe


def adapter_wording(wish: AdapterRecipe, adapter: AdapterSource) -> dict[str, Any]:
    return _chosen(wish, adapter.blurb, "description", "license", "trigger_words")


def site_wording(recipe: Recipe, names: Sequence[str], adapters: Sequence[AdapterSource]) -> dict[str, Any]:
    """One adapter speaks for its site. Of several, none does, but each gives its examples."""
    examples = tuple(dict.fromkeys(example for adapter in adapters for example in adapter.blurb.examples))
    usual = (adapters[0].blurb if len(adapters) == 1 else Blurb()) | Blurb(", ".join(names), examples=examples)
    return _chosen(recipe, usual, "title", "description", "examples") | {"license": recipe.license}


def _chosen(wish: Recipe | AdapterRecipe, blurb: Blurb, *keys: str) -> dict[str, Any]:
    """An empty string or list is a choice too, which hides the adapter's own text."""
    chosen = {key: getattr(blurb if getattr(wish, key) is None else wish, key) for key in keys}
    return {
        key: [text for text in value if text] if isinstance(value, list | tuple) else value or None
        for key, value in chosen.items()
    }
