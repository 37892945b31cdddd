"""safetensors. Its own library has no build for Pyodide, so the tests hold this reader to it instead."""

import math
from pathlib import Path

from ...support.config import Config
from ...support.errors import InputError
from .container import Container, check_header_size, check_tensor_count, checked_shape, cut_off
from .dtypes import DTYPES, stored_tensor


def read_safetensors(path: Path, label: str) -> Container:
    size = path.stat().st_size
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        check_header_size(label, header_size)
        if 8 + header_size > size:
            raise cut_off(label, size, 8 + header_size)
        header = Config.parse(file.read(header_size), f"The header of {label}")
    metadata = {key: str(value) for key, value in header.section("__metadata__").data.items()}
    names = [name for name in header.data if name != "__metadata__"]
    check_tensor_count(label, len(names))

    tensors, spans = {}, []
    for name in names:
        entry = header.section(name)
        shape = checked_shape(label, name, entry.data.get("shape"))
        dtype = DTYPES.get(entry.text("dtype")) or entry.unsupported("dtype")
        match entry.data.get("data_offsets"):
            case [int(start), int(end)] if start >= 0 and end - start == math.prod(shape) * dtype.size:
                spans.append((start, end, name))
            case _:
                raise InputError(f"{label} is damaged: the bytes of {name} do not match its shape.")
        tensors[name] = stored_tensor(path, label, name, shape, dtype, 8 + header_size + start)

    reached = 0
    for start, end, name in sorted(spans):
        if start < reached:
            raise InputError(f"{label} is damaged: {name} overlaps another tensor.")
        reached = end
    if 8 + header_size + reached > size:
        raise cut_off(label, size, 8 + header_size + reached)
    return Container("safetensors", tensors, metadata)
