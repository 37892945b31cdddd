"""The web-weights format: a base model's matrices, each in its own scheme, and the rest as floats."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.progress import Progress
from .manifest import CHECKED_NAMES_VERSION, LEAN_VERSION
from .on_demand import EMBEDDING, part_of, piece_bytes
from .schemes.scheme import Scheme
from .tensor import Tensor
from .writer import FolderWriter

FORMAT = "web-weights"


@dataclass(frozen=True)
class Rounded:
    """A matrix as calibration rounded it."""

    scheme: Scheme
    parts: Sequence[NDArray[Any]]
    error: float

    def write(self, writer: FolderWriter, name: str, shape: tuple[int, ...]) -> float:
        for (suffix, (kind, own_shape)), values in zip(self.scheme.parts(shape).items(), self.parts, strict=True):
            writer.add(name + suffix, kind, own_shape, [values], scheme=self.scheme.name if suffix == ".q" else None)
        return self.error


@dataclass(frozen=True)
class Contents:
    """All that goes into a web-weights folder."""

    tensors: dict[str, Tensor]
    schemes: Mapping[str, Scheme]
    """For each tensor that is quantised."""
    assets: dict[str, bytes]
    about: dict[str, Any]
    family_version: int
    rounded: Mapping[str, Callable[[], Rounded]] = field(default_factory=dict)
    """The matrices that are not left to their schemes to round."""

    @property
    def version(self) -> int:
        """The oldest version that can hold it, so that every runtime that would read it right may read it."""
        lean = self.about.get("left_out") or any(map(self._keeps_bfloat16, self.tensors.values()))
        return LEAN_VERSION if lean else self._version_of_names

    @property
    def _version_of_names(self) -> int:
        return max([self.family_version, *(scheme.format_version for scheme in self.schemes.values())])

    def _keeps_bfloat16(self, tensor: Tensor) -> bool:
        """Only a VAE's convolutions are large enough to be worth a newer version, and version 1 is never given up."""
        return tensor.dtype == "BF16" and len(tensor.shape) == 4 and self._version_of_names >= CHECKED_NAMES_VERSION

    def begin(self, writer: FolderWriter) -> None:
        """All that goes before the first entry."""
        writer.add_assets(self.assets)
        parts = self.about.get("on_demand") or {}
        tables = (name for name in self.schemes if part_of(name, parts) == EMBEDDING)
        size = sum(self.tensors[name].size * self.schemes[name].bytes_per_weight for name in tables)
        writer.set_apart(parts, piece_bytes(size))

    def write(self, writer: FolderWriter, task: str, progress: Progress) -> None:
        self.begin(writer)
        done, total = 0, sum(tensor.size for tensor in self.tensors.values())
        for name, tensor in self.tensors.items():
            done += tensor.size
            if name not in writer.written:
                writer.mark(name, self._write_tensor(writer, name, tensor))
                progress(task, done, total)
        errors = [error for error in writer.written.values() if error is not None]
        measured = {"error": round(statistics.fmean(errors), 6)} if errors else {}
        writer.finish({"format": FORMAT}, self.about | measured, self.version)

    def _write_tensor(self, writer: FolderWriter, name: str, tensor: Tensor) -> float | None:
        if name in self.rounded:
            return self.rounded[name]().write(writer, name, tensor.shape)
        if name in self.schemes:
            return self.schemes[name].write(writer, name, tensor)
        # Floats are kept exactly. bfloat16 has values that float16 lacks, so it stays as it is or becomes float32.
        if self._keeps_bfloat16(tensor):
            writer.add(name, "bf16", tensor.shape, (slab.view(np.uint32) >> 16 for slab in tensor.slabs()))
        else:
            writer.add(name, "f16" if tensor.dtype == "F16" else "f32", tensor.shape, tensor.slabs())
        return None
