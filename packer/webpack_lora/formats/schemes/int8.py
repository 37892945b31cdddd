"""Symmetric int8 with one scale a row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..tensor import Floats, Tensor, within_share
from ..writer import FolderWriter
from .scheme import Parts, Scheme

Int8s = NDArray[np.int8]


def quantise_rows(values: Floats) -> tuple[Int8s, Floats]:
    """Rounds each value to the nearest multiple of its row's scale. A row of zeros has scale 0."""
    scales = (np.maximum(values.max(axis=1), -values.min(axis=1)) / np.float32(127)).astype(np.float32)
    steps = values / np.where(scales > 0, scales, np.float32(1))[:, None]
    # The clip matters only for subnormal scales, which have too few digits to reach 127 exactly.
    return np.clip(np.rint(steps, out=steps), -127, 127, out=steps).astype(np.int8), np.abs(scales)


def dequantise_rows(steps: Int8s, scales: Floats) -> Floats:
    return steps.astype(np.float32) * scales[:, None]


class Int8(Scheme):
    name = "int8"
    bytes_per_weight = 1
    format_version = 1

    def parts(self, shape: tuple[int, ...]) -> Parts:
        return {".q": ("i8", shape), ".s": ("f32", shape[:1])}

    def write(self, writer: FolderWriter, name: str, tensor: Tensor) -> None:
        scales: list[Floats] = []

        def rounded() -> Iterator[NDArray[Any]]:
            for slab in tensor.slabs():
                steps, slab_scales = quantise_rows(slab)
                scales.append(slab_scales)
                yield steps

        writer.add(f"{name}.q", "i8", tensor.shape, rounded(), scheme=self.name)
        writer.add_array(f"{name}.s", "f32", np.concatenate(scales))

    def decode(self, parts: Sequence[NDArray[Any]], cols: int) -> Floats:
        return dequantise_rows(*parts)

    def within_rounding(self, packed: Floats, original: Floats, slack: float) -> bool:
        # Half a step of the row's 127, and a little for float32's own rounding.
        return within_share(packed, original, slack + 0.5001 / 127)
