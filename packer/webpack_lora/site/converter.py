"""The files with which a page packs a visitor's adapter: Pyodide, NumPy, and this package's own modules."""

import hashlib
import io
import zipfile
from pathlib import Path

from ..bundled import bundled

_PACKAGE = Path(__file__).parent.parent


def converter_files() -> tuple[str, dict[str, bytes]]:
    """The folder and its files. Pyodide fetches them by name, so the folder's name is what changes with them."""
    files = {path.name: path.read_bytes() for path in sorted(bundled("converter").iterdir())}
    files["webpack_lora.zip"] = _own_modules()
    folder = f"assets/converter.{hashlib.sha256(b''.join(files.values())).hexdigest()[:12]}"
    return folder, {f"{folder}/{name}": data for name, data in files.items()}


def _own_modules() -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in sorted(path.relative_to(_PACKAGE.parent).as_posix() for path in _PACKAGE.rglob("*.py")):
            # A bare ZipInfo has a fixed date, so the same modules give the same bytes.
            archive.writestr(zipfile.ZipInfo(name), (_PACKAGE.parent / name).read_bytes(), zipfile.ZIP_DEFLATED)
    return file.getvalue()
