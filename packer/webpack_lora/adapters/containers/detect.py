"""Tells containers apart by their first bytes, since extensions are often wrong."""

from pathlib import Path

from ...errors import InputError
from ...signatures import refuse_impostor
from .container import Container
from .safetensors import read_safetensors


def read_container(path: Path, label: str) -> Container:
    refuse_impostor(path, label)
    with path.open("rb") as file:
        start = file.read(16)
    if start[8:9] == b"{":
        return read_safetensors(path, label)
    raise InputError(f"{label} is not a safetensors file.")
