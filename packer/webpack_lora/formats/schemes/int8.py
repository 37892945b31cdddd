"""Symmetric int8 with one scale a row."""

import numpy as np
from numpy.typing import NDArray

from ..tensor import Floats

Int8s = NDArray[np.int8]


def quantise_rows(values: Floats) -> tuple[Int8s, Floats]:
    """Rounds each value to the nearest multiple of its row's scale. A row of zeros has scale 0."""
    scales = (np.maximum(values.max(axis=1), -values.min(axis=1)) / np.float32(127)).astype(np.float32)
    steps = values / np.where(scales > 0, scales, np.float32(1))[:, None]
    # The clip matters only for subnormal scales, which have too few digits to reach 127 exactly.
    return np.clip(np.rint(steps, out=steps), -127, 127, out=steps).astype(np.int8), np.abs(scales)


def dequantise_rows(steps: Int8s, scales: Floats) -> Floats:
    return steps.astype(np.float32) * scales[:, None]
