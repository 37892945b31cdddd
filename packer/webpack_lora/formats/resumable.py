"""A weights folder whose writing goes on from where it was interrupted."""

import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path

from ..support.config import json_bytes
from .manifest import Entry, FileRecord, file_sha256
from .writer import FolderWriter


class ResumableWriter(FolderWriter):
    """Notes its state about once a shard. What a crash left is used only if it has the hashes that were noted."""

    def __init__(self, folder: Path, shard_bytes: int, journal: Path) -> None:
        super().__init__(folder, shard_bytes)
        self._journal = journal
        try:
            self._restore()
        except (OSError, ValueError, KeyError, TypeError):
            shutil.rmtree(folder)
            super().__init__(folder, shard_bytes)
        self._noted_shards = len(self._shards)

    def mark(self, name: str, error: float | None) -> None:
        super().mark(name, error)
        if len(self._shards) == self._noted_shards:
            return
        self._noted_shards = len(self._shards)
        state = {
            "written": self.written,
            "entries": [asdict(entry) for entry in self._entries],
            "shards": [asdict(shard) for shard in self._shards],
            "open": [self._used, self._digest.hexdigest()],
        }
        self._journal.with_suffix(".partial").write_bytes(json_bytes(state, indent=None))
        self._journal.with_suffix(".partial").replace(self._journal)

    def _restore(self) -> None:
        state = json.loads(self._journal.read_bytes())
        shards, (used, sha256) = [FileRecord(**shard) for shard in state["shards"]], state["open"]
        # The shard that was open may have been closed since.
        with next(self._folder.glob(f"shard_{len(shards):03}.*"), self._open).open("rb") as file:
            begun = file.read(used)
        digest = hashlib.sha256(begun)
        if digest.hexdigest() != sha256 or any(file_sha256(self._folder / each.name) != each.sha256 for each in shards):
            raise ValueError("The files are not as they were noted.")
        self._open.write_bytes(begun)
        for later in set(self._folder.glob("shard_*")) - {self._folder / shard.name for shard in shards}:
            later.unlink()
        self._entries = [Entry(**entry) for entry in state["entries"]]
        self._shards, self._used, self._digest, self.written = shards, used, digest, state["written"]
