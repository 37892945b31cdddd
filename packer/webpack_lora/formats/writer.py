"""Writes a weights folder: shards, the files beside them, and the manifest."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.config import json_bytes
from ..support.errors import InputError
from ..support.units import parse_bytes
from .manifest import ALIGNMENT, KINDS, MANIFEST, Entry, FileRecord, entry_bytes
from .on_demand import EMBEDDING, Modules, part_of

DEFAULT_SHARD_BYTES = 96 * 2**20
SMALLEST_SHARD = 1024
LARGEST_SHARD = 2**30


def shard_bytes_of(given: int | str | None) -> int:
    size = DEFAULT_SHARD_BYTES if given is None else parse_bytes(given)
    if not SMALLEST_SHARD <= size <= LARGEST_SHARD:
        raise InputError(f"The shard size must be between 1KiB and 1GiB, not {size:,} bytes.")
    return size


class FolderWriter:
    def __init__(self, folder: Path, shard_bytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._capacity = self._shard_bytes = self._piece_bytes = shard_bytes // ALIGNMENT * ALIGNMENT
        self._parts: Modules = {}
        self._entries: list[Entry] = []
        self._shards: list[FileRecord] = []
        self._assets: list[FileRecord] = []
        self._open = folder / "shard.partial"
        self._digest = hashlib.sha256()
        self._used = 0
        self.written: dict[str, float | None] = {}
        """The tensors that are whole, with any error that was measured."""

    def mark(self, name: str, error: float | None) -> None:
        self.written[name] = error

    def set_apart(self, parts: Modules, piece_bytes: int) -> None:
        """Gives each of these parts shards of its own. The embedding's hold at most `piece_bytes`."""
        self._parts, self._piece_bytes = parts, min(self._shard_bytes, piece_bytes // ALIGNMENT * ALIGNMENT)

    def add(
        self, name: str, kind: str, shape: tuple[int, ...], slabs: Iterable[NDArray[Any]], *, scheme: str | None = None
    ) -> None:
        size, part = entry_bytes(kind, shape), part_of(name, self._parts)
        if self._entries and part != part_of(self._entries[-1].name, self._parts):
            self._close_shard()
        self._capacity = self._piece_bytes if part == EMBEDDING else self._shard_bytes
        padding = -self._used % ALIGNMENT
        room = self._capacity - self._used - padding
        if room == 0 or room < size <= self._capacity:
            self._close_shard()
        else:
            self._append(bytes(padding))
        self._entries.append(Entry(name, kind, shape, len(self._shards), self._used, size, scheme))
        for slab in slabs:
            self._append(np.ascontiguousarray(slab, KINDS[kind]).reshape(-1).view(np.uint8).data)

    def add_array(self, name: str, kind: str, values: NDArray[Any]) -> None:
        self.add(name, kind, values.shape, [values])

    def add_assets(self, assets: Mapping[str, bytes]) -> None:
        for name, contents in assets.items():
            path = self._folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
            self._assets.append(FileRecord.of(name, contents))

    def finish(self, head: Mapping[str, object], tail: Mapping[str, object], version: int = 1) -> None:
        """`head` and `tail` are the format's own keys, before and after those that all formats have."""
        self._close_shard()
        manifest = {
            **head,
            "shards": len(self._shards),
            "entries": [entry.to_json() for entry in sorted(self._entries, key=lambda entry: entry.name)],
            "version": version,
            "files": [asdict(shard) for shard in self._shards],
            "assets": [asdict(asset) for asset in self._assets],
            **{key: value for key, value in tail.items() if value is not None},
        }
        (self._folder / MANIFEST).write_bytes(json_bytes(manifest, indent=None))

    def _append(self, data: bytes | memoryview) -> None:
        while len(data):
            if self._used == self._capacity:
                self._close_shard()
            piece, data = data[: self._capacity - self._used], data[self._capacity - self._used :]
            with self._open.open("ab") as file:
                file.write(piece)
            self._digest.update(piece)
            self._used += len(piece)

    def _close_shard(self) -> None:
        if not self._used:
            return
        sha256 = self._digest.hexdigest()
        name = f"shard_{len(self._shards):03}.{sha256[:12]}.bin"
        self._open.replace(self._folder / name)
        self._shards.append(FileRecord(name, self._used, sha256))
        self._digest, self._used = hashlib.sha256(), 0
