"""A zip file as a folder, whose files are extracted when they are needed."""

import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..support.errors import InputError, damage_explained
from ..support.files import Files, folders_in, names_in

# Weights hardly compress, so a large file that grows more than this is not what it seems.
LARGEST_GROWTH = 100
_ALWAYS_ALLOWED_BYTES = 2**24


class _Scratch:
    """A folder that lasts as long as this does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="webpack-lora-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class ZipFiles:
    archive: Path
    members: dict[str, zipfile.ZipInfo]
    scratch: _Scratch
    prefix: str = ""

    def label(self, name: str = "") -> str:
        return f"{self.archive}/{self.prefix}{name}".rstrip("/")

    def names(self) -> list[str]:
        return names_in(self.members, self.prefix)

    def folders(self) -> list[str]:
        return folders_in(self.members, self.prefix)

    def sub(self, folder: str) -> "ZipFiles":
        return replace(self, prefix=f"{self.prefix}{folder}/")

    def path(self, name: str) -> Path:
        path, member = self.scratch.path / (self.prefix + name), self.members.get(self.prefix + name)
        if member and not path.exists():
            if member.file_size > max(_ALWAYS_ALLOWED_BYTES, LARGEST_GROWTH * member.compress_size):
                raise InputError(
                    f"{self.label(name)} would grow over {LARGEST_GROWTH} times as it is extracted, which is the limit."
                    "\nIf you trust it, extract it yourself."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(self._pieces(member))
        return path

    def download_bytes(self, name: str) -> int:
        return 0

    def _pieces(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        with damage_explained(str(self.archive), "zip"), zipfile.ZipFile(self.archive) as archive:
            yield from iter(partial(archive.open(member).read, 2**22), b"")


def open_zip(path: Path) -> Files | None:
    """None for a PyTorch file, which is a zip too."""
    with damage_explained(str(path), "zip"), zipfile.ZipFile(path) as archive:
        # Windows PowerShell writes backslashes, and tar a leading dot.
        listed = {member.filename.replace("\\", "/").removeprefix("./"): member for member in archive.infolist()}
    if any(name.endswith("/data.pkl") for name in listed):
        return None
    members = {name: member for name, member in listed.items() if all(map(_is_plain, name.split("/")))}
    files = ZipFiles(path, members, _Scratch())
    while not files.names() and len(files.folders()) == 1:
        files = files.sub(files.folders()[0])
    return files


def _is_plain(part: str) -> bool:
    """Not hidden, not what macOS adds, and no way out of the folder."""
    return bool(part) and not part.startswith(".") and part != "__MACOSX" and ":" not in part
