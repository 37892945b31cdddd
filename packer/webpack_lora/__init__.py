"""Packs a LoRA into a static site that runs it on the visitor's GPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from .support.errors import InputError

if TYPE_CHECKING:
    from .check.verify import verify
    from .packing.pack import pack
    from .site.build import build

__all__ = ["InputError", "build", "pack", "verify"]

_HOMES = {"build": ".site.build", "pack": ".packing.pack", "verify": ".check.verify"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # On demand, because Pyodide imports this package without the libraries that these need.
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
