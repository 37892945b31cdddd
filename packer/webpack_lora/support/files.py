"""A folder of source files, wherever it lies."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class Files(Protocol):
    def label(self, name: str = "") -> str:
        """What to call the folder, or a file in it, in a message."""

    def names(self) -> list[str]:
        """The files directly inside, sorted."""

    def folders(self) -> list[str]: ...

    def sub(self, folder: str) -> "Files": ...

    def path(self, name: str) -> Path:
        """The file on this machine, downloaded if need be."""

    def download_bytes(self, name: str) -> int:
        """How much `path` would have to download."""


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def names_in(paths: Iterable[str], prefix: str) -> list[str]:
    """For a folder that is known as a list of paths."""
    inside = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
    return sorted(name for name in inside if "/" not in name and not name.startswith("."))


def folders_in(paths: Iterable[str], prefix: str) -> list[str]:
    inside = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
    return sorted({name.partition("/")[0] for name in inside if "/" in name and not name.startswith(".")})


@dataclass(frozen=True)
class LocalFiles:
    root: Path

    def label(self, name: str = "") -> str:
        return str(self.root / name)

    def names(self) -> list[str]:
        return [path.name for path in self._visible() if path.is_file()]

    def folders(self) -> list[str]:
        return [path.name for path in self._visible() if path.is_dir()]

    def sub(self, folder: str) -> "LocalFiles":
        return LocalFiles(self.root / folder)

    def path(self, name: str) -> Path:
        return self.root / name

    def download_bytes(self, name: str) -> int:
        return 0

    def _visible(self) -> list[Path]:
        # macOS leaves a "._name" beside each file that it copies to another file system.
        paths = self.root.iterdir() if self.root.is_dir() else ()
        return sorted((path for path in paths if not path.name.startswith(".")), key=lambda path: path.name)
