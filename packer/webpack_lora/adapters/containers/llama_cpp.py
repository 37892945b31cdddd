"""GGUF, through llama.cpp's own library."""

import struct
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from ...formats.tensor import Floats, Tensor
from ...support.errors import InputError, damage_explained
from .container import MAX_TENSORS, Container, check_tensor_count, checked_shape, cut_off


class _BoundedReader(gguf.GGUFReader):
    """The library reads on past the end of a file, for as long as a damaged count tells it to."""

    def __init__(self, path: Path, label: str) -> None:
        self.label, self.reads = label, 0
        super().__init__(path)

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        self.reads += 1
        if (end := int(offset) + int(count) * np.dtype(dtype).itemsize) > len(self.data):
            raise cut_off(self.label, len(self.data), end)
        if self.reads > MAX_TENSORS:
            raise InputError(f"{self.label} has more than {MAX_TENSORS:,} header fields, as only a whole model has.")
        return super()._get(offset, dtype, count, override_order)


def read_gguf(path: Path, label: str) -> Container:
    with damage_explained(label, "GGUF"):
        with path.open("rb") as file:
            check_tensor_count(label, struct.unpack("<8xQ", file.read(16))[0])
        reader = _BoundedReader(path, label)
        metadata = {name: str(field.contents()) for name, field in reader.fields.items()}
        if metadata.get("general.type") != "adapter" or metadata.get("adapter.type") != "lora":
            raise InputError(f"{label} is a GGUF model, not a LoRA adapter.\nGive the adapter's own file.")
        return Container("GGUF", {stored.name: _tensor(label, stored) for stored in reader.tensors}, metadata)


def _tensor(label: str, stored: gguf.ReaderTensor) -> Tensor:
    def load(start: int, stop: int) -> Floats:
        try:
            return np.array(gguf.dequantize(stored.data[start:stop], stored.tensor_type), np.float32)
        except NotImplementedError as error:
            raise InputError(f"{label}: {stored.name} is {stored.tensor_type.name}, which cannot be read.") from error

    return Tensor(stored.name, label, checked_shape(label, stored.name, stored.shape.tolist()[::-1]), "F32", load)
