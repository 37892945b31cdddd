"""Packed bases, kept so that the next build need not pack one again."""

import math
import shutil
from contextlib import suppress
from pathlib import Path

from ..formats.folder import PackedFolder, damage
from ..formats.manifest import MANIFEST, file_sha256
from ..formats.output import check_space
from ..formats.resumable import ResumableWriter
from ..formats.writer import FolderWriter
from ..sources.cache import BASES, FINISHED, NOTE, cache_folder, digest, locked
from ..support.config import Config, json_bytes
from ..support.errors import InputError
from ..support.files import LocalFiles, folder_bytes
from ..support.parallel import map_in_threads
from ..support.progress import Progress, log
from ..support.units import show_bytes
from .base import Base, CheckpointBase

# A smaller base is quick to copy, and then no change to one site's files can reach another's.
_SMALLEST_LINKED_BYTES = 10**9


def write_base(base: Base, out: Path, shard_bytes: int, progress: Progress) -> None:
    if not (isinstance(base, CheckpointBase) and _through_cache(base, out, shard_bytes, progress)):
        out.mkdir(exist_ok=True)
        check_space(out, base.packed_bytes)
        base.write(FolderWriter(out, shard_bytes), progress)
    _show_cost(PackedFolder(LocalFiles(out)))


def bytes_needed(base: Base, out: Path) -> int:
    """On the disk of `out`, as far as that is certain before the cache is opened."""
    disks = {
        next(each for each in (path, *path.parents) if each.exists()).stat().st_dev
        for path in (out.absolute(), cache_folder().absolute())
    }
    return 0 if _links(base) and len(disks) == 1 else base.packed_bytes


def _links(base: Base) -> bool:
    return isinstance(base, CheckpointBase) and base.packed_bytes >= _SMALLEST_LINKED_BYTES


def _place(source: Path, target: Path, *, link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        with suppress(OSError):
            target.hardlink_to(source)
            return
    shutil.copyfile(source, target)


def _through_cache(base: CheckpointBase, out: Path, shard_bytes: int, progress: Progress) -> bool:
    """Takes the base from the cache, where it is first packed if need be. False if the cache cannot be used."""
    entry = cache_folder() / BASES / digest([base.source.address, base.variant, shard_bytes, base.defaults])
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with locked(entry):
            if (kept := _filled(entry, base, shard_bytes, progress)) is None:
                return False
            for file in filter(Path.is_file, kept.rglob("*")):
                _place(file, out / file.relative_to(kept), link=_links(base))
    except OSError as error:
        # If the trouble is the source's or the output's, packing without the cache meets it again, and reports it.
        log.warning("The base cannot be cached in %s: %s.", cache_folder(), error.strerror or error)
        for placed in [path for path in out.rglob("*") if path.is_file()]:
            placed.unlink()
        return False
    return True


def _filled(entry: Path, base: CheckpointBase, shard_bytes: int, progress: Progress) -> Path | None:
    weights, note = entry / "weights", {}
    with suppress(InputError):
        note = Config.read_if_there(LocalFiles(entry), NOTE).data
    identity = digest([FINISHED, *base.identity()])
    current = note.get("identity") == identity
    if current and FINISHED in note:
        if _is_intact(weights, note[FINISHED]):
            log.info("%s was packed before, and comes from the cache.", base.source.label)
            return weights
        log.warning("The cached copy of %s is damaged, so it is packed again.", base.source.label)
    if not current or FINISHED in note:
        shutil.rmtree(entry, ignore_errors=True)
    if shutil.disk_usage(entry.parent).free + folder_bytes(weights) < base.packed_bytes:
        log.warning("%s has no room to cache the base's %s.", cache_folder(), show_bytes(base.packed_bytes))
        return None

    contents = base.contents()
    writer = ResumableWriter(weights, shard_bytes, entry / "journal.json")
    note = {"label": f"{base.source.address}, {base.variant}", "identity": identity}
    (entry / NOTE).write_bytes(json_bytes(note))
    if writer.written:
        log.info(
            "Going on from an interrupted pack, after %d of %d tensors.", len(writer.written), len(contents.tensors)
        )
    contents.write(writer, "Packing the base", progress)
    (entry / NOTE).write_bytes(json_bytes(note | {FINISHED: file_sha256(weights / MANIFEST)}))
    return weights


def _is_intact(weights: Path, manifest_sha256: object) -> bool:
    """Every byte is read, since a failing disk changes neither a file's size nor its date."""
    if not (weights / MANIFEST).is_file() or file_sha256(weights / MANIFEST) != manifest_sha256:
        return False
    folder = PackedFolder(LocalFiles(weights))
    records = folder.hashed_shards + folder.assets
    faults = map_in_threads(lambda record: damage(folder.files, [record]), records)
    return sum(path.is_file() for path in weights.rglob("*")) == 1 + len(records) and not any(faults)


def _show_cost(folder: PackedFolder) -> None:
    if folder.manifest.has("error"):
        matrices = [folder.parts(name) for name in folder.schemes]
        stored = sum(entry.bytes for parts in matrices for entry in parts)
        log.info(
            "The base is %s, at %.2f bits a weight. %s",
            " and ".join(sorted({scheme.name for scheme in folder.schemes.values()})),
            8 * stored / sum(math.prod(parts[0].shape) for parts in matrices),
            # Calibration adds to the matrices' error, where that takes from the output's.
            "It is calibrated."
            if folder.manifest.has("calibration")
            else f"Its matrices are {folder.manifest.number('error'):.1%} off on average.",
        )
