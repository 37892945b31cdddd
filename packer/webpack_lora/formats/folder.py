"""Reads a weights folder."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from .manifest import KINDS, MANIFEST, Entry, FileRecord, check_format, file_sha256, stored_shape
from .schemes.int4 import GROUP, Int4Rows
from .schemes.int8 import dequantise_rows
from .tensor import SLAB_VALUES, Floats, Tensor

FORMATS = ("lora-i8", "web-weights")
_MOST_SHARDS = 100_000


def packed_format(files: Files) -> str | None:
    """The format of a folder that we packed, and None for any other."""
    found = Config.read_if_there(files, MANIFEST).data.get("format")
    return found if found in FORMATS else None


class PackedFolder:
    def __init__(self, files: Files, *formats: str, manifest: Config | None = None) -> None:
        self.files = files
        self.manifest = manifest = manifest or Config.read(files, MANIFEST)
        self.format = check_format(manifest, *(formats or FORMATS))
        self.hashed_shards = [FileRecord.parse(item) for item in manifest.sections("files")]
        self.assets = [FileRecord.parse(item) for item in manifest.sections("assets")]
        count = manifest.integer("shards", most=_MOST_SHARDS)
        self.shards = [shard.name for shard in self.hashed_shards] or [f"shard_{i:03}.bin" for i in range(count)]
        if len(self.shards) != count:
            manifest.wrong("shards", f"{len(self.shards)}, the number of files")
        listed = [Entry.parse(item) for item in manifest.sections("entries")]
        self.entries = {entry.name: entry for entry in sorted(listed, key=lambda entry: (entry.shard, entry.off))}
        if not listed or len(self.entries) != len(listed):
            raise InputError(f"{manifest.label} is damaged: it lists no entries, or one twice.")

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise InputError(f"{self.manifest.label} is damaged: it has no entry {name}.")
        return self.entries[name]

    def damage(self) -> dict[str, str]:
        """A sentence for each file that is not as the manifest records it."""
        found = {}
        for record in self.hashed_shards + self.assets:
            label, path = self.files.label(record.name), self.files.path(record.name)
            if not path.is_file():
                found[record.name] = f"{label} is missing."
            elif path.stat().st_size != record.bytes:
                found[record.name] = f"{label} has {path.stat().st_size:,} bytes, not {record.bytes:,}."
            elif file_sha256(path) != record.sha256:
                found[record.name] = f"{label} does not have the SHA-256 that its manifest records."
        return found

    def require_intact(self) -> None:
        for problem in self.damage().values():
            raise InputError(f"{problem}\nPack it again from its source.")

    def read_assets(self) -> dict[str, bytes]:
        return {asset.name: self.files.path(asset.name).read_bytes() for asset in self.assets}

    def array(self, name: str, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Rows of an entry, as they are stored."""
        entry = self.entry(name)
        rows = entry.shape[0] if entry.shape else 1
        stop = rows if stop is None else stop
        row_bytes = entry.bytes // rows
        raw = self._read(entry, entry.off + start * row_bytes, (stop - start) * row_bytes)
        return np.frombuffer(raw, KINDS[entry.kind]).reshape((stop - start, *stored_shape(entry.kind, entry.shape)[1:]))

    def slabs(self, name: str) -> Iterator[NDArray[Any]]:
        rows, *rest = self.entry(name).shape
        step = max(1, SLAB_VALUES // math.prod(rest))
        return (self.array(name, start, min(start + step, rows)) for start in range(0, rows, step))

    def tensors(self) -> dict[str, Tensor]:
        """Everything as float32, with each `.q`, `.g` and `.s` as the one matrix that they stand for."""
        names = [name.removesuffix(".q") for name in self.entries if not name.endswith((".g", ".s"))]
        return {name: self._tensor(name) for name in names}

    def _tensor(self, name: str) -> Tensor:
        quantised = name not in self.entries

        def load(start: int, stop: int) -> Floats:
            if entry.kind == "u4":
                return Int4Rows(*(self.array(f"{name}.{part}", start, stop) for part in "qgs")).values(entry.shape[1])
            if quantised:
                return dequantise_rows(self.array(f"{name}.q", start, stop), self.array(f"{name}.s", start, stop))
            return self.array(name, start, stop).astype(np.float32)

        entry = self.entries[f"{name}.q" if quantised else name]
        if entry.kind == "u4" and self.entry(f"{name}.g").shape != (entry.shape[0], -(-entry.shape[1] // GROUP), 2):
            raise InputError(f"{self.manifest.label} is damaged: {name}.g does not fit its matrix.")
        return Tensor(name, self.files.label(), entry.shape, entry.kind.upper(), load)

    def _read(self, entry: Entry, offset: int, count: int) -> bytes:
        pieces = []
        for shard in self.shards[entry.shard :]:
            path = self.files.path(shard)
            size = path.stat().st_size
            if offset < size:
                with path.open("rb") as file:
                    file.seek(offset)
                    pieces.append(file.read(min(count, size - offset)))
                count -= len(pieces[-1])
            if count == 0:
                return b"".join(pieces)
            offset = max(0, offset - size)
        raise InputError(f"{self.files.label()} is damaged: {entry.name} runs past the last shard.")
