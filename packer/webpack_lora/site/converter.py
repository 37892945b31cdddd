"""The files with which a page packs a visitor's adapter: Pyodide, NumPy, and this installation's own modules."""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from ..support.bundled import bundled

# By their distributions. The last three read model cards, and are pure Python too.
_PACKAGES = {"webpack-lora": "webpack_lora", "pyyaml": "yaml", "markdown-it-py": "markdown_it", "mdurl": "mdurl"}


@cache
def converter_files() -> tuple[str, dict[str, bytes]]:
    """The folder and its files. Pyodide fetches them by name, so the folder's name is what changes with them."""
    files = {path.name: path.read_bytes() for path in sorted(bundled("converter").iterdir())}
    files["packer.zip"] = _packer()
    folder = f"assets/converter.{hashlib.sha256(b''.join(files.values())).hexdigest()[:12]}"
    return folder, {f"{folder}/{name}": data for name, data in files.items()}


def _packer() -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in sorted(_modules_and_licences()):
            # A bare ZipInfo has a fixed date, so the same modules give the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _modules_and_licences() -> Iterator[tuple[str, bytes]]:
    for distribution, package in _PACKAGES.items():
        folder = Path(import_module(package).__path__[0])
        for path in folder.rglob("*.py"):
            yield path.relative_to(folder.parent).as_posix(), path.read_bytes()
        for listed in metadata.files(distribution) or ():
            if listed.parts[0].endswith(".dist-info") and listed.name.startswith("LICENSE"):
                yield f"{package}/{listed.name}", listed.read_binary()
