"""What tuning added to a tensor, and how much of that may be the rounding of the tuned model as it was saved."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..formats.tensor import Floats, Tensor

# A matrix up to this size is read once and held. A larger one is read again for each pass.
MAX_HELD_VALUES = 2**25
_EXPONENT_BITS, _NOT_IN_FLOAT16, _NOT_IN_BFLOAT16 = 0x7F800000, 0x1FFF, 0xFFFF
# It applies to bfloat16's values too, which may have been saved as float16.
_MIN_FLOAT16_STEP = 2**-24
# Rounding moves a value by half a step, and by a little more if it went through both types of 16 bits.
_MAX_ROUNDING = 0.6


@dataclass(frozen=True)
class Slab:
    start: int
    change: Floats
    steps: Floats
    """The distance from each tuned value to the next one of its precision."""

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.change))


class Difference:
    """Tuned minus base, as a matrix. The tensors have one shape."""

    def __init__(self, tuned: Tensor, base: Tensor) -> None:
        self.shape = (tuned.shape[0], math.prod(tuned.shape[1:])) if tuned.shape else (1, 1)
        self._tuned, self._base = (replace(each, shape=self.shape) for each in (tuned, base))
        self._held = list(self._read()) if tuned.size <= MAX_HELD_VALUES else None

    def slabs(self) -> Iterator[Slab]:
        return self._read() if self._held is None else iter(self._held)

    @cached_property
    def changed_rows(self) -> int:
        """Saving the base in a narrower type is no change."""
        return sum(int((np.abs(slab.change) > _MAX_ROUNDING * slab.steps).any(axis=1).sum()) for slab in self.slabs())

    def base_squared_norm(self) -> float:
        return sum(map(squared_norm, self._base.slabs()))

    def _read(self) -> Iterator[Slab]:
        start = 0
        for tuned, base in zip(self._tuned.slabs(), self._base.slabs(), strict=True):
            yield Slab(start, tuned - base, _steps(tuned))
            start += len(tuned)


def squared_norm(values: Floats) -> float:
    return float(np.einsum("ij,ij->", values, values, dtype=np.float64))


def _steps(values: Floats) -> Floats:
    """The values say what precision they have, since a model is often merged in one type and saved in a wider one."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    used = int(np.bitwise_or.reduce(bits, axis=None))
    steps: Floats = (bits & _EXPONENT_BITS).view(np.float32)
    if used & _NOT_IN_FLOAT16:
        return steps * np.float32(2**-23)
    steps *= 2.0**-10 if used & _NOT_IN_BFLOAT16 else 2.0**-7
    return steps + np.float32(_MIN_FLOAT16_STEP)
