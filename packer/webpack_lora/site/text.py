"""The text of a site: the user's own, else what its adapters say about themselves."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ..adapters.page_text import PageText
from ..adapters.source import AdapterSource
from ..formats.site import PAGE
from ..support.errors import InputError
from .options import BuildOptions


def adapter_text(options: BuildOptions, adapter: AdapterSource) -> dict[str, Any]:
    return _chosen(options, adapter.page_text, "description", "license", "trigger_words")


def site_text(options: BuildOptions, names: Sequence[str], adapters: Sequence[AdapterSource]) -> dict[str, Any]:
    """One adapter speaks for its site. Of several, none does, but each gives its examples."""
    examples = tuple(dict.fromkeys(example for adapter in adapters for example in adapter.page_text.examples))
    usual = (adapters[0].page_text if len(adapters) == 1 else PageText()) | PageText(
        ", ".join(names), examples=examples
    )
    return _chosen(options, usual, "title", "description", "examples") | {"license": options.get("license")}


def site_address(given: str) -> str:
    """That of its folder."""
    if not re.fullmatch(r"https?://[^/@?#\s]+(/[^?#]*)?", given := given.strip()):
        raise InputError(f"--url takes the site's address, such as https://example.org/fox/, not {given!r}.")
    return quote(given.removesuffix(PAGE).rstrip("/"), safe="%:/@[]+=,") + "/"


def _chosen(options: Mapping[str, Any], own: PageText, *keys: str) -> dict[str, Any]:
    """An empty string or list is a choice too, which hides the adapter's own text."""
    chosen = {key: options.get(key, getattr(own, key)) for key in keys}
    return {
        key: [item for item in value if item] if isinstance(value, list | tuple) else value or None
        for key, value in chosen.items()
    }
