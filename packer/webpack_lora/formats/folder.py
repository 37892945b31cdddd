"""Reads a weights folder."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from .manifest import KINDS, MANIFEST, Entry, FileRecord, check_format, file_sha256, stored_shape
from .on_demand import part_of
from .schemes.registry import SCHEMES
from .schemes.scheme import Scheme
from .tensor import SLAB_VALUES, Floats, Tensor

FORMATS = ("lora-i8", "web-weights")
_MAX_SHARDS = 100_000


def packed_format(files: Files) -> str | None:
    """The format of a folder that we packed, and None for any other."""
    found = Config.read_if_there(files, MANIFEST).data.get("format")
    return found if found in FORMATS else None


def damage(files: Files, records: Iterable[FileRecord]) -> dict[str, str]:
    """A sentence for each file that is not as it was recorded."""
    found = {}
    for record in records:
        label, path = files.label(record.name), files.path(record.name)
        if not path.is_file():
            found[record.name] = f"{label} is missing."
        elif path.stat().st_size != record.bytes:
            found[record.name] = f"{label} has {path.stat().st_size:,} bytes, not {record.bytes:,}."
        elif file_sha256(path) != record.sha256:
            found[record.name] = f"{label} does not have the SHA-256 that is recorded for it."
    return found


class PackedFolder:
    def __init__(self, files: Files, *formats: str, manifest: Config | None = None) -> None:
        self.files = files
        self.manifest = manifest = manifest or Config.read(files, MANIFEST)
        self.format = check_format(manifest, *(formats or FORMATS))
        self.hashed_shards = [FileRecord.parse(item) for item in manifest.sections("files")]
        self.assets = [FileRecord.parse(item) for item in manifest.sections("assets")]
        count = manifest.integer("shards", most=_MAX_SHARDS)
        self.shards = [shard.name for shard in self.hashed_shards] or [f"shard_{i:03}.bin" for i in range(count)]
        if len(self.shards) != count:
            manifest.wrong("shards", f"{len(self.shards)}, the number of files")
        items = manifest.sections("entries")
        for item in items:
            item.require_one_of("scheme", *SCHEMES)
        listed = [Entry.parse(item) for item in items]
        self.entries = {entry.name: entry for entry in sorted(listed, key=lambda entry: (entry.shard, entry.off))}
        if not listed or len(self.entries) != len(listed):
            raise InputError(f"{manifest.label} is damaged: it lists no entries, or one twice.")
        parts = manifest.section("on_demand")
        self.on_demand = {part: parts.texts(part) for part in parts.data}
        self.left_out = manifest.texts("left_out")

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise InputError(f"{self.manifest.label} is damaged: it has no entry {name}.")
        return self.entries[name]

    def shards_of(self, part: str) -> range:
        """Those of a part that is fetched on demand. They follow each other, and hold nothing else."""
        places = [(entry.shard, part_of(name, self.on_demand) == part) for name, entry in self.entries.items()]
        first = next((shard for shard, own in places if own), len(self.shards))
        return range(first, next((shard for shard, own in places if shard > first and not own), len(self.shards)))

    def on_demand_bytes(self) -> dict[str, int]:
        parts = {part: self.shards_of(part) for part in self.on_demand}
        return {part: sum(self.hashed_shards[i].bytes for i in shards) for part, shards in parts.items() if shards}

    def is_left_out(self, tensor: str) -> bool:
        return part_of(tensor, self.on_demand) in self.left_out

    def damage(self) -> dict[str, str]:
        return damage(self.files, self.hashed_shards + self.assets)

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

    @cached_property
    def schemes(self) -> dict[str, Scheme]:
        """The scheme of each quantised matrix, once its entries are known to fit it."""
        found = {}
        for entry in self.entries.values():
            if entry.scheme is None:
                continue
            name, scheme = entry.name.removesuffix(".q"), SCHEMES.get(entry.scheme)
            if scheme is None or len(entry.shape) != 2:
                raise InputError(f"{self.manifest.label} is damaged: {entry.name} is no quantised matrix.")
            for suffix, wanted in scheme.parts(entry.shape).items():
                if ((part := self.entry(name + suffix)).kind, part.shape) != wanted:
                    raise InputError(f"{self.manifest.label} is damaged: {part.name} does not fit its matrix.")
            found[name] = scheme
        return found

    def parts(self, matrix: str) -> list[Entry]:
        """The entries that hold a quantised matrix."""
        return [self.entry(matrix + suffix) for suffix in self.schemes[matrix].parts(self.entry(f"{matrix}.q").shape)]

    def tensors(self) -> dict[str, Tensor]:
        """Everything as float32, with the entries of each quantised matrix as one tensor."""
        owners = {part.name: matrix for matrix in self.schemes for part in self.parts(matrix)}
        return {name: self._tensor(name) for name in dict.fromkeys(owners.get(name, name) for name in self.entries)}

    def _tensor(self, name: str) -> Tensor:
        scheme = self.schemes.get(name)
        entries = self.parts(name) if scheme else [self.entry(name)]

        def load(start: int, stop: int) -> Floats:
            arrays = [self.array(entry.name, start, stop) for entry in entries]
            if scheme:
                return scheme.decode(arrays, entries[0].shape[1])
            if entries[0].kind == "bf16":
                return (arrays[0].astype(np.uint32) << 16).view(np.float32)
            return arrays[0].astype(np.float32)

        return Tensor(name, self.files.label(), entries[0].shape, entries[0].kind.upper(), load)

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
