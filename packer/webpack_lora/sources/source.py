"""Turns what a user typed into files: a folder, a file, a zip or `owner/repo[@revision][:file]`."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..support.errors import InputError
from ..support.files import Files, LocalFiles
from .archive import ZipFiles, open_zip

Location = str | os.PathLike[str]

_HUB = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^:@]+))?(?::(?P<file>.+))?", re.ASCII)


@dataclass(frozen=True)
class Source:
    files: Files
    file: str | None
    """The file that was named, if it was not the folder."""
    name: str
    """The folder's or repository's own name."""
    address: str
    """Finds the same files again, from any working folder."""
    repo: str | None = None

    @property
    def label(self) -> str:
        return self.files.label(self.file or "")

    @property
    def folder_location(self) -> str:
        """What to type for its folder."""
        if isinstance(self.files, LocalFiles) and self.repo is None:
            return self.files.label()
        return self.address.removesuffix(self.file or "").rstrip(":/")

    @property
    def local_paths(self) -> list[Path]:
        """The folder or the zip file on this machine that holds it, if there is one."""
        if isinstance(self.files, ZipFiles):
            return [self.files.archive]
        return [self.files.root] if isinstance(self.files, LocalFiles) else []


def is_hub_name(text: str) -> bool:
    return _HUB.fullmatch(text) is not None


def open_source(location: Location) -> Source:
    text = os.fspath(location)
    path = Path(text).expanduser()
    if text and path.exists():
        folder, file = (path, None) if path.is_dir() else (path.parent, path.name)
        # Not resolved: in the Hub's cache a file is a link to a blob, which has no name and no neighbours.
        absolute = Path(os.path.abspath(folder))  # noqa: PTH100
        if file and path.suffix.lower() == ".zip" and (inside := open_zip(path)):
            return Source(inside, None, path.stem, str(absolute / file))
        return Source(LocalFiles(folder), file, absolute.name, str(absolute / (file or "")))
    match = _HUB.fullmatch(text) if isinstance(location, str) else None
    if not match or match["repo"].endswith((".safetensors", ".bin", ".pt", ".gguf", ".json", ".zip")):
        raise InputError(f"{text} does not exist.\nGive a folder, a file, or owner/repo on Hugging Face.")

    # Imported here because Pyodide lacks its library.
    from .hub import open_repository

    files, commit = open_repository(match["repo"], match["revision"])
    name, file = match["repo"].split("/")[1], None
    for part in filter(None, (match["file"] or "").split("/")):
        if file is None and part in files.folders():
            files = files.sub(part)
        elif file is None and part in files.names():
            file = part
        else:
            raise InputError(f"{match['repo']} has no {match['file']}.")
    address = f"{match['repo']}@{commit}" + (f":{match['file']}" if match["file"] else "")
    return Source(files, file, name, address, match["repo"])
