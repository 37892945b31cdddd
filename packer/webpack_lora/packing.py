"""`pack`: one weights folder, and no site."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .adapter_source import AdapterSource, PackedAdapter, check_name, check_rank
from .adapters.locate import STANDARD_NAMES
from .errors import InputError, explained_os_errors
from .models.base import Base, is_base, open_base
from .output import staged_output
from .progress import Progress, ignore_progress, log
from .sources import Location, open_source
from .units import show_bytes
from .weights.manifest import MANIFEST
from .weights.writer import FolderWriter, shard_bytes_of


@dataclass(frozen=True)
class PackResult:
    out: Path
    bytes: int
    adapter: PackedAdapter | None
    """None where a base model was packed."""


def pack(
    source: Location,
    *,
    out: Location,
    rank: int | None = None,
    name: str | None = None,
    base: Location | None = None,
    alpha: float | None = None,
    shard_size: int | str | None = None,
    text_layers: Sequence[int] | None = None,
    progress: Progress = ignore_progress,
) -> PackResult:
    """Packs an adapter for any architecture, or a base model. With `base`, the adapter is checked against it."""
    with explained_os_errors():
        shard_bytes = shard_bytes_of(shard_size)
        opened = open_source(source)
        packed = None
        if opened.file is None and is_base(opened) and not set(STANDARD_NAMES) & set(opened.files.names()):
            if (rank, name, base, alpha) != (None,) * 4:
                raise InputError(f"{opened.label} is a base model, so --rank, --name, --base and --alpha do not apply.")
            model = open_base(opened, text_layers)
            with staged_output(Path(out), expected=[MANIFEST], needs_bytes=model.packed_bytes) as staging:
                write_base(model, FolderWriter(staging, shard_bytes), progress)
                size = folder_bytes(staging)
        else:
            adapter = AdapterSource(opened, alpha)
            name = check_name(adapter.default_name if name is None else name)
            if base is not None:
                open_base(open_source(base), text_layers).check_fit(adapter.label, adapter.shapes)
            with staged_output(Path(out), expected=[MANIFEST], needs_bytes=0) as staging:
                packed = adapter.write(FolderWriter(staging, shard_bytes), name, check_rank(rank), progress)
                size = folder_bytes(staging)
        return PackResult(Path(out), size, packed)


def write_base(base: Base, writer: FolderWriter, progress: Progress) -> None:
    download = base.download_bytes()
    log.info("%s: %s to download.", base.source.label, show_bytes(download) if download else "nothing")
    base.write(writer, progress)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
