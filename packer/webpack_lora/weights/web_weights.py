"""The web-weights format: a base model's matrices as int8, and the rest as floats."""

from collections.abc import Iterator

import numpy as np

from .quantise import Int8s, quantise_rows
from .tensor import Floats, Tensor
from .writer import FolderWriter

FORMAT = "web-weights"


def write_matrix(writer: FolderWriter, name: str, tensor: Tensor) -> None:
    scales: list[Floats] = []

    def rounded() -> Iterator[Int8s]:
        for slab in tensor.slabs():
            steps, slab_scales = quantise_rows(slab)
            scales.append(slab_scales)
            yield steps

    writer.add(f"{name}.q", "i8", tensor.shape, rounded())
    writer.add_array(f"{name}.s", "f32", np.concatenate(scales))


def write_floats(writer: FolderWriter, name: str, tensor: Tensor) -> None:
    """Exactly: bfloat16 has values that float16 lacks, so it becomes float32."""
    writer.add(name, "f16" if tensor.dtype == "F16" else "f32", tensor.shape, tensor.slabs())
