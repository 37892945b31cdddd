"""Where webpack-lora keeps what belongs to no site."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ..support.config import Config, json_bytes
from ..support.errors import InputError
from ..support.files import LocalFiles, folder_bytes
from ..support.progress import log

BASES, CALIBRATIONS, REMOTE = "bases", "calibrations", "remote"
NOTE = "note.json"
FINISHED = "manifest_sha256"
"""The key that a base's note gains once all of it is written. The first release wrote "stamps" there."""
KERNELS = "chosen-kernels.json"


@dataclass(frozen=True)
class Cached:
    label: str
    bytes: int
    folder: Path


def cache_folder() -> Path:
    return Path(os.environ.get("WEBPACK_LORA_CACHE") or platformdirs.user_cache_path("webpack-lora")).expanduser()


def digest(facts: object) -> str:
    """A name for an entry."""
    return hashlib.sha256(json_bytes({"facts": facts})).hexdigest()[:32]


def write_note(path: Path, data: object) -> None:
    """In one step, since another process may be reading it."""
    partial = path.with_suffix(f".{os.getpid()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.write_bytes(json_bytes(data))
    partial.replace(path)


@contextmanager
def locked(entry: Path) -> Iterator[None]:
    lock = FileLock(entry.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another build that uses this base.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def list_cache() -> list[Cached]:
    """Only folders that are named as ours are, since the user may have placed the cache among files of their own."""
    found = []
    for folder in sorted(
        each for kind in (BASES, CALIBRATIONS, REMOTE) for each in cache_folder().glob(f"{kind}/{'[0-9a-f]' * 32}")
    ):
        note = {}
        with suppress(InputError):
            note = Config.read_if_there(LocalFiles(folder), NOTE).data
        label = str(note.get("label", "A base")) + (
            "" if note.keys() & {FINISHED, "stamps", "matrices"} else ", unfinished"
        )
        found.append(
            Cached("Files from a --base-url" if folder.parent.name == REMOTE else label, folder_bytes(folder), folder)
        )
    return found


def clear_cache() -> list[Cached]:
    entries = list_cache()
    for entry in entries:
        with locked(entry.folder):
            shutil.rmtree(entry.folder)
    (cache_folder() / KERNELS).unlink(missing_ok=True)
    return entries
