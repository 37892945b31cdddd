"""The web-weights format: a base model's matrices, each in its own scheme, and the rest as floats."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..support.progress import Progress
from .schemes.scheme import Scheme
from .tensor import Tensor
from .writer import FolderWriter

FORMAT = "web-weights"


@dataclass(frozen=True)
class Contents:
    """All that goes into a web-weights folder."""

    tensors: dict[str, Tensor]
    schemes: Mapping[str, Scheme]
    """For each tensor that is quantised."""
    assets: dict[str, bytes]
    about: dict[str, Any]
    family_version: int

    @property
    def version(self) -> int:
        """The oldest version that can hold it, so that every runtime that would read it right may read it."""
        return max([self.family_version, *(scheme.format_version for scheme in self.schemes.values())])

    def write(self, writer: FolderWriter, task: str, progress: Progress) -> None:
        writer.add_assets(self.assets)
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
        if name in self.schemes:
            return self.schemes[name].write(writer, name, tensor)
        # Floats are kept exactly. bfloat16 has values that float16 lacks, so it becomes float32.
        writer.add(name, "f16" if tensor.dtype == "F16" else "f32", tensor.shape, tensor.slabs())
        return None
