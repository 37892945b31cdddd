"""The web-weights format: a base model's matrices as int8 or int4, and the rest as floats."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.errors import InputError
from ..support.parallel import map_in_threads
from .schemes import int4
from .schemes.int8 import quantise_rows
from .tensor import Floats, Tensor
from .writer import FolderWriter

FORMAT = "web-weights"
BYTES_A_WEIGHT = {"int8": 1, "int4": 0.5 + 2 / int4.GROUP}


def check_quant(quant: str | None) -> str:
    if quant not in (None, *BYTES_A_WEIGHT):
        raise InputError(f"--quant takes {' or '.join(BYTES_A_WEIGHT)}, not {quant!r}.")
    return quant or "int8"


def write_int8(writer: FolderWriter, name: str, tensor: Tensor) -> None:
    scales: list[Floats] = []

    def rounded() -> Iterator[NDArray[Any]]:
        for slab in tensor.slabs():
            steps, slab_scales = quantise_rows(slab)
            scales.append(slab_scales)
            yield steps

    writer.add(f"{name}.q", "i8", tensor.shape, rounded())
    writer.add_array(f"{name}.s", "f32", np.concatenate(scales))


def write_int4(writer: FolderWriter, name: str, tensor: Tensor) -> float:
    """Returns the matrix's relative error."""
    groups, scales, squares = [], [], np.zeros(2)

    def measured(slab: Floats) -> tuple[int4.Int4Rows, list[float]]:
        rows = int4.quantise(slab)
        return rows, [np.square(part).sum(dtype=np.float64) for part in (rows.values(slab.shape[1]) - slab, slab)]

    def rounded() -> Iterator[NDArray[Any]]:
        for rows, sums in map_in_threads(measured, tensor.slabs()):
            groups.append(rows.groups)
            scales.append(rows.scales)
            squares[:] += sums
            yield rows.levels

    writer.add(f"{name}.q", "u4", tensor.shape, rounded())
    writer.add_array(f"{name}.g", "i8", np.concatenate(groups))
    writer.add_array(f"{name}.s", "f32", np.concatenate(scales))
    return float(np.sqrt(squares[0] / (squares[1] or 1)))


def write_floats(writer: FolderWriter, name: str, tensor: Tensor) -> None:
    """Exactly: bfloat16 has values that float16 lacks, so it becomes float32."""
    writer.add(name, "f16" if tensor.dtype == "F16" else "f32", tensor.shape, tensor.slabs())
