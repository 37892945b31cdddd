"""Takes a part that nothing can need out of a site's base."""

from pathlib import Path

from ..support.config import json_bytes
from ..support.files import LocalFiles
from .folder import PackedFolder
from .manifest import LEAN_VERSION, MANIFEST
from .on_demand import part_of


def leave_out(path: Path, part: str) -> None:
    """It does nothing to a base that has no such part."""
    folder = PackedFolder(LocalFiles(path))
    if not (dropped := folder.shards_of(part)):
        return
    manifest = folder.manifest.data
    entries = [
        entry | {"shard": entry["shard"] - len(dropped)} if entry["shard"] >= dropped.stop else entry
        for entry in manifest["entries"]
        if part_of(entry["name"], folder.on_demand) != part
    ]
    files = [file for index, file in enumerate(manifest["files"]) if index not in dropped]
    # The manifest too, since it may be a link to the cache's.
    for name in (MANIFEST, *(folder.shards[index] for index in dropped)):
        (path / name).unlink()
    changes = {"shards": len(files), "entries": entries, "files": files, "version": LEAN_VERSION}
    (path / MANIFEST).write_bytes(json_bytes(manifest | changes | {"left_out": [*folder.left_out, part]}, indent=None))
