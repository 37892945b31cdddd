"""What `torch.save` writes, read without PyTorch. The file can name only the inert stand-ins that are listed here."""

import io
import pickle
import pickletools
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...formats.tensor import Floats, Tensor
from ...support.errors import InputError, damage_explained
from .container import LARGEST_HEADER, Container, check_header_size, check_tensor_count, checked_shape, cut_off
from .dtypes import DTYPES, stored_tensor

ZIP_START = b"PK\x03\x04"
LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
MAX_INSTRUCTIONS = 5_000_000
_DEEPEST_NESTING = 8
_MAX_SETTINGS = 10_000
# Under these keys a training checkpoint keeps the weights apart from the optimiser's state.
_WRAPPERS = ("state_dict", "model_state_dict", "model", "module")
_TYPES = {
    "DoubleStorage": "F64",
    "FloatStorage": "F32",
    "HalfStorage": "F16",
    "BFloat16Storage": "BF16",
    "LongStorage": "I64",
    "IntStorage": "I32",
    "ShortStorage": "I16",
    "CharStorage": "I8",
    "ByteStorage": "U8",
    "BoolStorage": "BOOL",
    "UntypedStorage": "U8",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
}

Spans = dict[str, tuple[int, int]]
"""Where each storage starts in the file, and its bytes."""


@dataclass(frozen=True)
class _View:
    storage: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, program: bytes, label: str) -> None:
        super().__init__(io.BytesIO(program))
        self.label = label
        self.storage_types: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.storage") and name in _TYPES:
            return _TYPES[name]
        # Made afresh, because a pickle can set attributes on whatever it is given.
        stand_ins = {
            "collections.OrderedDict": lambda *items: OrderedDict(*items),  # noqa: PLW0108
            "torch._utils._rebuild_tensor_v2": lambda storage, *place: _View(*storage, *place[:3]),
            "torch._utils._rebuild_tensor_v3": lambda storage, *place: _View(storage[0], place[5], *place[:3]),
            "torch._utils._rebuild_parameter": lambda view, *_: view,
            "torch._utils._rebuild_parameter_with_state": lambda view, *_: view,
            "torch.Size": lambda *_: None,
            "torch.device": lambda *_: None,
            "argparse.Namespace": type("Namespace", (), {}),
        }
        if f"{module}.{name}" not in stand_ins:
            raise InputError(
                f"{self.label} asks to run {f'{module}.{name}'[:80]!r}, and a file's code is never run.\n"
                "If you trust it, load it with PyTorch and save its state dict alone."
            )
        return stand_ins[f"{module}.{name}"]

    def persistent_load(self, saved: Any) -> tuple[str, str]:
        _, dtype, key, *_ = saved
        self.storage_types[key] = dtype
        return key, dtype


def _unpickle(stream: io.BytesIO, label: str) -> tuple[Any, dict[str, str]]:
    """The stream's next object, and the type of each storage that it uses."""
    start = stream.tell()
    # The unpickler allocates whatever a length or a memo index declares, so these are looked at first.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if count > MAX_INSTRUCTIONS:
            raise InputError(f"{label} has a pickle of more than {MAX_INSTRUCTIONS:,} instructions, the limit.")
        if opcode.name.endswith("PUT") and not (isinstance(argument, int) and argument <= count):
            raise ValueError("a memo index is out of range")
        if opcode.name == "FRAME" and not (isinstance(argument, int) and argument <= LARGEST_HEADER):
            raise ValueError("a frame is too long")
    unpickler = _Unpickler(stream.getvalue()[start : stream.tell()], label)
    return unpickler.load(), unpickler.storage_types


def read_pytorch(path: Path, label: str, *, zipped: bool) -> Container:
    with damage_explained(label, "PyTorch"):
        saved, spans = _read_zip(path, label) if zipped else _read_legacy(path, label)
        if (needed := max(map(sum, spans.values()), default=0)) > path.stat().st_size:
            raise cut_off(label, path.stat().st_size, needed)
        if not isinstance(saved, dict):
            raise InputError(f"{label} holds no state dict.\nSave the adapter's `state_dict()`.")
        metadata = dict(islice(_numbers(saved), _MAX_SETTINGS))
        saved = next((saved[key] for key in _WRAPPERS if isinstance(saved.get(key), dict)), saved)
        views = _named_views(saved, label)
        tensors = {name: _tensor(path, label, name, view, spans) for name, view in views.items()}
        return Container("PyTorch", tensors, metadata)


def _numbers(saved: dict[Any, Any], depth: int = 0) -> Iterator[tuple[str, str]]:
    """A checkpoint's plain numbers, among which may be a scale. They stand in for a header."""
    for key, value in islice(saved.items(), _MAX_SETTINGS if depth else None):
        inner = vars(value) if type(value).__name__ == "Namespace" else value
        if type(value) in (int, float):
            yield str(key), str(value)
        elif isinstance(inner, dict) and depth == 0:
            yield from ((f"{key}.{name}", number) for name, number in _numbers(inner, 1))


def _read_zip(path: Path, label: str) -> tuple[Any, Spans]:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{label} is cut off: the list of contents at its end is missing.\nDownload or save it again.")
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if "data.pkl" not in members:
            raise InputError(f"{label} is a zip archive, not a PyTorch file.\nUnzip it, and name what is inside.")
        check_header_size(label, members["data.pkl"].file_size)
        if "byteorder" in members and archive.open(members["byteorder"]).read(8) != b"little":
            raise InputError(f"{label} is big-endian, which is not implemented.\nSave it as safetensors.")
        saved, types = _unpickle(io.BytesIO(archive.read(members["data.pkl"])), label)
        spans = {}
        for key in types:
            member = members[f"data/{key}"]
            if member.compress_type != zipfile.ZIP_STORED:
                raise InputError(f"{label} was compressed after PyTorch saved it.\nUse the original file.")
            # zipfile can only seek by reading, so the data is found behind the member's own header.
            file.seek(member.header_offset + 26)
            spans[key] = (member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))), member.file_size)
    return saved, spans


def _read_legacy(path: Path, label: str) -> tuple[Any, Spans]:
    """Before PyTorch 1.6: five pickles, then each storage behind its length."""
    with path.open("rb") as file:
        stream = io.BytesIO(file.read(LARGEST_HEADER))
        *_, (saved, types), (keys, _) = (_unpickle(stream, label) for _ in range(5))
        spans, position = {}, stream.tell()
        for key in keys:
            file.seek(position)
            spans[key] = (position + 8, int.from_bytes(file.read(8), "little") * DTYPES[types[key]].size)
            position = sum(spans[key])
    return saved, spans


def _named_views(saved: dict[Any, Any], label: str) -> dict[str, _View]:
    """Every tensor, however it is nested. Other values, such as a step count, are left."""
    views, level, seen = {}, [(str(key), value) for key, value in saved.items()], 0
    for _ in range(_DEEPEST_NESTING):
        below: list[tuple[str, Any]] = []
        for name, value in level:
            if isinstance(value, _View):
                views[name] = value
            elif isinstance(value, dict | list | tuple):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                below += ((f"{name}.{key}", item) for key, item in items)
            check_tensor_count(label, seen + len(level) + len(below))
        level, seen = below, seen + len(level)
    if level:
        raise InputError(f"{label} is nested more than {_DEEPEST_NESTING} deep, the limit.")
    return views


def _tensor(path: Path, label: str, name: str, view: _View, spans: Spans) -> Tensor:
    shape, dtype, (start, size) = checked_shape(label, name, view.shape), DTYPES[view.dtype], spans[view.storage]
    if any(type(number) is not int or number < 0 for number in (view.offset, *view.strides)):
        raise ValueError(f"{name} has no valid strides")
    extent = 0 if 0 in shape else 1 + sum((n - 1) * stride for n, stride in zip(shape, view.strides, strict=True))
    if (view.offset + extent) * dtype.size > size or np.prod(shape, dtype=np.int64) > extent:
        raise ValueError(f"{name} is larger than its data")
    start += view.offset * dtype.size
    if all(n == 1 or view.strides[i] == np.prod(shape[i + 1 :], dtype=np.int64) for i, n in enumerate(shape)):
        return stored_tensor(path, label, name, shape, dtype, start)

    def gather(values: Floats) -> Floats:
        return np.lib.stride_tricks.as_strided(values, shape, [4 * stride for stride in view.strides]).copy()

    return stored_tensor(path, label, name, (extent,), dtype, start).derived(shape, gather)
