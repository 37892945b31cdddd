"""Replaces the files that we wrote in a folder, all or nothing, and touches no other."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..support.config import Config
from ..support.errors import InputError
from ..support.files import LocalFiles
from ..support.progress import log
from ..support.units import show_bytes
from .atomic_swap import swap_moves
from .ledger import LEDGER, STATE, Ledger, is_ours, read_ledger, refuse_foreign, write_ledger
from .manifest import MANIFEST, file_sha256
from .moves import Move, move_all, remove, uninterrupted
from .overwrite_guard import refuse_overwriting_sources
from .site import PAGE, SITE_FILE

_STAGING, _BACKUP, _SWAP = "new", "old", "detour"


@contextmanager
def staged_output(
    out: Path, *, expected: list[str], needs_bytes: int, sources: Sequence[Path], ledger_name: str = LEDGER
) -> Iterator[Path]:
    """Yields an empty folder, whose files go to `out` if the block ends well.

    `expected` names files that will certainly be written, so that a clash is found before the work, not after it.
    """
    with _claimed(out, expected, sources, ledger_name) as ledger:
        check_space(out, needs_bytes)
        yield out / STATE / _STAGING
        _commit(out, ledger_name, ledger, sources)


def check_output(out: Path, *, expected: list[str], sources: Sequence[Path], ledger_name: str) -> None:
    """Makes the first checks of `staged_output`, and changes nothing."""
    with _claimed(out, expected, sources, ledger_name):
        pass


@contextmanager
def _claimed(out: Path, expected: list[str], sources: Sequence[Path], ledger_name: str) -> Iterator[Ledger]:
    """Locks the folder, refuses any clash, and makes an empty one for staging."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file.\nGive a folder for the output.")
    state = out / STATE
    created = [folder for folder in (state, out) if not folder.exists()]
    state.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(state):
            try:
                _clear_scratch(state)
                ledger = read_ledger(out, ledger_name)
                refuse_overwriting_sources(
                    out, {*expected, *ledger}, [source for source in sources if out.samefile(source)]
                )
                refuse_foreign(out, [name for name in expected if not is_ours(out, name, ledger)])
                (state / _STAGING).mkdir()
                yield ledger
            finally:
                _clear_scratch(state)
    finally:
        if created and not (state / ledger_name).exists():
            _remove_if_unused(state, created)


def _clear_scratch(state: Path) -> None:
    for name in (_STAGING, _BACKUP, _SWAP):
        shutil.rmtree(state / name, ignore_errors=True)


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    lock = FileLock(state / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another build of %s to end.", state.parent)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _remove_if_unused(state: Path, folders: list[Path]) -> None:
    """Leaves no trace of a first build that failed, unless another has begun there."""
    with suppress(OSError, Timeout):
        with FileLock(state / "lock", timeout=0):
            pass
        (state / "lock").unlink(missing_ok=True)
        for folder in folders:
            folder.rmdir()


def check_space(out: Path, needed: int) -> None:
    free = shutil.disk_usage(out).free
    if free < needed:
        raise InputError(
            f"The disk is too full: {out} needs {show_bytes(needed)}, and {show_bytes(free)} is free.\n"
            "Free some space, or choose another --out."
        )


def _staged_hashes(staging: Path) -> dict[str, str]:
    """A shard's is taken from its manifest, which spares reading gigabytes."""
    known = {
        manifest.parent / shard.text("name"): shard.text("sha256")
        for manifest in staging.rglob(MANIFEST)
        for shard in Config.read(LocalFiles(manifest.parent), MANIFEST).sections("files")
    }
    paths = (path for path in staging.rglob("*") if path.is_file())
    return {path.relative_to(staging).as_posix(): known.get(path) or file_sha256(path) for path in paths}


def _holds(path: Path, staged: Path, sha256: str) -> bool:
    # Some Windows drives number no files, and there all would seem to be the same one.
    return path.is_file() and ((staged.stat().st_nlink > 1 and path.samefile(staged)) or file_sha256(path) == sha256)


def _commit(out: Path, ledger_name: str, ledger: Ledger, sources: Sequence[Path]) -> None:
    staging = out / STATE / _STAGING
    new = _staged_hashes(staging)
    changed = [name for name in new if not _holds(out / name, staging / name, new[name])]
    # A shard's name holds its hash, so one that is listed and differs is damaged, not somebody's work.
    damaged_shards = {name for name in changed if name in ledger and new[name][:12] in name}
    refuse_foreign(out, [name for name in changed if name not in damaged_shards and not is_ours(out, name, ledger)])
    stale = [name for name in ledger if name not in new and (out / name).exists() and is_ours(out, name, ledger)]
    refuse_overwriting_sources(out, changed + stale, sources)

    replaced = [name for name in changed if (out / name).exists()]
    opening = swap_moves(staging, new, out / STATE / _SWAP) if SITE_FILE in new and len(replaced) > 1 else []
    changed += [move.name for move in opening if move.name in new and move.name not in changed]
    # What nothing refers to yet goes first, and the files that refer to all others last.
    changed.sort(key=lambda name: (name == PAGE, name == SITE_FILE, (out / name).exists(), Path(name).name == MANIFEST))
    moves = opening + [Move(staging / name, name, new[name]) for name in changed]

    meanwhile = dict(ledger)
    for move in moves:
        meanwhile[move.name] = [*meanwhile.get(move.name, []), move.sha256]
    with uninterrupted():
        write_ledger(out, ledger_name, meanwhile)
        move_all(moves, out, out / STATE / _BACKUP)
        for name in stale + [move.name for move in opening if move.name not in new]:
            remove(out, name)
        # A file of the user's that happens to equal ours is left alone, and so stays theirs.
        write_ledger(
            out, ledger_name, {name: [sha256] for name, sha256 in new.items() if sha256 in meanwhile.get(name, ())}
        )
