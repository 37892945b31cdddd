"""Tells containers apart by their first bytes, since extensions are often wrong."""

from pathlib import Path

from ...support.errors import InputError
from ...support.failed_downloads import refuse_failed_download
from .container import Container
from .onnx_runtime import IDENTIFIER, read_checkpoint
from .pytorch import LEGACY_MAGIC, ZIP_START, read_pytorch
from .safetensors import read_safetensors


def read_container(path: Path, label: str) -> Container:
    refuse_failed_download(path, label)
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"GGUF"):
        # Imported here because Pyodide lacks its library.
        from .llama_cpp import read_gguf

        return read_gguf(path, label)
    if start[4:8] == IDENTIFIER:
        return read_checkpoint(path, label)
    if start.startswith(ZIP_START) or LEGACY_MAGIC in start:
        return read_pytorch(path, label, zipped=start.startswith(ZIP_START))
    if start[8:9] == b"{":
        return read_safetensors(path, label)
    raise InputError(
        f"{label} is not a weights file: not safetensors, PyTorch, GGUF or an ONNX Runtime checkpoint.\n"
        "If it should be one, it is damaged or cut off. Download or save it again."
    )
