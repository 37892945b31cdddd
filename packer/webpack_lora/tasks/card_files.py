"""The files that a model card names."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ..adapters.source import AdapterSource
from ..support.errors import InputError
from ..support.files import Files


def widgets_of(adapter: AdapterSource) -> list[dict[str, Any]]:
    widgets = adapter.card.header.get("widget")
    return [widget for widget in widgets if isinstance(widget, dict)] if isinstance(widgets, list) else []


def card_file(adapter: AdapterSource, name: str) -> Path:
    return _listed_file(adapter.source.files, PurePosixPath(name).parts, name)


def _listed_file(files: Files, parts: Sequence[str], label: str) -> Path:
    """Listing each folder in turn keeps a card from naming a file outside its own."""
    if len(parts) == 1 and parts[0] in files.names():
        return files.path(parts[0])
    if len(parts) > 1 and parts[0] in files.folders():
        return _listed_file(files.sub(parts[0]), parts[1:], label)
    raise InputError(f"{label} is not among the adapter's files.")
