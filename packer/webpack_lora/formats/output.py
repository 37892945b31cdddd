"""Replaces the files that we wrote in a folder, all or nothing, and touches no other."""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..support.config import Config, json_bytes
from ..support.errors import InputError, a_few
from ..support.files import LocalFiles
from ..support.progress import log
from ..support.units import show_bytes
from .manifest import MANIFEST, file_sha256, relative_name

STATE = ".webpack-lora"
_LEDGER = "files.json"

Ledger = dict[str, list[str]]
"""The hashes that each of our files may have: two while one is being replaced."""


@contextmanager
def staged_output(out: Path, *, expected: list[str], needs_bytes: int) -> Iterator[Path]:
    """Yields an empty folder, whose files go to `out` if the block ends well.

    `expected` names files that will certainly be written, so that a clash is found before the work, not after it.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file.\nGive --out a folder.")
    state = out / STATE
    created = [folder for folder in (state, out) if not folder.exists()]
    state.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(state):
            staging, backup = state / "new", state / "old"
            try:
                for leftover in (staging, backup):
                    shutil.rmtree(leftover, ignore_errors=True)
                ledger = _read_ledger(state)
                _refuse_foreign(out, [name for name in expected if not _is_ours(out, name, ledger)])
                check_space(out, needs_bytes)
                staging.mkdir()
                yield staging
                _commit(staging, out, backup, ledger)
            finally:
                for leftover in (staging, backup):
                    shutil.rmtree(leftover, ignore_errors=True)
    finally:
        if created and not (state / _LEDGER).exists():
            _remove_if_unused(state, created)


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


def _read_ledger(state: Path) -> Ledger:
    files = Config.read_if_there(LocalFiles(state), _LEDGER).sections("files")
    return {_listed_name(file): file.text("sha256").split() for file in files}


def _listed_name(file: Config) -> str:
    return ".nojekyll" if file.text("name") == ".nojekyll" else relative_name(file, "name")


def _write_ledger(state: Path, ledger: Ledger) -> None:
    partial = state / f"{_LEDGER}.partial"
    partial.write_bytes(json_bytes({"files": [{"name": n, "sha256": " ".join(h)} for n, h in sorted(ledger.items())]}))
    partial.replace(state / _LEDGER)


def _is_ours(out: Path, name: str, ledger: Ledger) -> bool:
    """Whether nothing of anyone else's would be lost by writing there."""
    path = out / name
    if any((out / parent).is_file() for parent in Path(name).parents) or path.is_symlink():
        return False
    return not path.exists() or (path.is_file() and name in ledger and file_sha256(path) in ledger[name])


def _refuse_foreign(out: Path, names: list[str]) -> None:
    if names:
        raise InputError(
            f"{out} has files in the way that webpack-lora did not write, or that were changed since: {a_few(names)}.\n"
            "Move them, or choose another --out."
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


def _commit(staging: Path, out: Path, backup: Path, ledger: Ledger) -> None:
    new = _staged_hashes(staging)
    changed = [name for name in new if not _holds(out / name, staging / name, new[name])]
    # A shard's name holds its hash, so one that is listed and differs is damaged, not somebody's work.
    damaged_shards = {name for name in changed if name in ledger and new[name][:12] in name}
    _refuse_foreign(out, [name for name in changed if name not in damaged_shards and not _is_ours(out, name, ledger)])
    stale = [name for name in ledger if name not in new and (out / name).exists() and _is_ours(out, name, ledger)]
    # What nothing refers to yet goes first, and the file that refers to all others last.
    changed.sort(key=lambda name: ((out / name).exists(), name == "site.json"))

    with _uninterrupted():
        _write_ledger(out / STATE, ledger | {name: [*ledger.get(name, []), sha256] for name, sha256 in new.items()})
        _move_all(changed, staging, out, backup)
        for name in stale:
            (out / name).unlink()
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (out / folder).rmdir()
        _write_ledger(out / STATE, {name: [sha256] for name, sha256 in new.items()})


def _move_all(names: list[str], staging: Path, out: Path, backup: Path) -> None:
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if (out / name).exists():
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(out / name, backup / name)
    with ExitStack() as undo:
        for name in names:
            (staging / name).replace(out / name)
            if (backup / name).exists():
                undo.callback((backup / name).replace, out / name)
            else:
                undo.callback((out / name).unlink)
        undo.pop_all()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and `kill` until the block ends. Only the main thread can be interrupted."""
    held: list[int] = []
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: held.append(number)) for number in signals}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for received in held:
            signal.raise_signal(received)
