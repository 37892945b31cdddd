"""Writes safetensors a tensor at a time. Its own library would need them all in memory."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..formats.tensor import Floats


class TensorFile:
    def __init__(self, scratch: IO[bytes]) -> None:
        """The values wait in `scratch`, because the header comes before them."""
        self._scratch = scratch
        self._entries: dict[str, Any] = {}

    def add(self, name: str, shape: tuple[int, ...], slabs: Iterable[Floats], dtype: str = "F32") -> None:
        """A type of 16 bits is for values that were read from that type, so nothing is rounded."""
        dtype, start = dtype if dtype in ("F16", "BF16") else "F32", self._scratch.tell()
        for slab in slabs:
            values = np.ascontiguousarray(slab, "<f2" if dtype == "F16" else "<f4")
            self._scratch.write((values.view("<u2")[..., 1::2] if dtype == "BF16" else values).tobytes())
        self._entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, self._scratch.tell()]}

    def save(self, path: Path, metadata: Mapping[str, str]) -> None:
        header = json.dumps({"__metadata__": {"format": "pt", **metadata}, **self._entries}).encode()
        header += b" " * (-len(header) % 8)
        self._scratch.seek(0)
        with path.open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            shutil.copyfileobj(self._scratch, file)
