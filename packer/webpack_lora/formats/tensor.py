"""A tensor in a file, read a slab of rows at a time so that memory does not grow with the file."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..support.errors import InputError

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

SLAB_VALUES = 2**22


@dataclass(frozen=True)
class Tensor:
    name: str
    file: str
    shape: tuple[int, ...]
    dtype: str
    load: Callable[[int, int], Floats]
    """The values of a range of rows, in any shape."""

    @classmethod
    def of(cls, values: Floats, name: str, file: str) -> "Tensor":
        return cls(name, file, values.shape, "F32", lambda start, stop: values[start:stop])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rows(self, start: int, stop: int) -> Floats:
        values = self.load(start, stop).reshape((stop - start, *self.shape[1:]))
        if not np.isfinite(values).all():
            raise InputError(
                f"{self.file}: {self.name} holds NaN or infinity.\n"
                "Training diverged, or the file is damaged. Use an earlier checkpoint."
            )
        return values

    def read(self) -> Floats:
        return self.rows(0, self.shape[0] if self.shape else 1).reshape(self.shape)

    def slabs(self) -> Iterator[Floats]:
        for start in range(0, self.shape[0], self._slab_rows):
            yield self.rows(start, min(start + self._slab_rows, self.shape[0]))

    @property
    def _slab_rows(self) -> int:
        return max(1, SLAB_VALUES // max(1, math.prod(self.shape[1:])))

    def equals(self, other: "Tensor") -> bool:
        ours, theirs = (each.slabs() if each.shape else [each.read()] for each in (self, other))
        return self.shape == other.shape and all(map(np.array_equal, ours, theirs))

    def gathered(self, rows: Indices) -> "Tensor":
        """These rows, which must be in ascending order. Only the slabs that hold them are read."""

        def load(start: int, stop: int) -> Floats:
            wanted = rows[start:stop]
            runs = np.split(wanted, np.flatnonzero(np.diff(wanted // self._slab_rows)) + 1)
            return np.concatenate([self.rows(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs])

        return replace(self, shape=(len(rows), *self.shape[1:]), load=load)

    def picked(self, rows: Indices) -> "Tensor":
        return self.derived((len(rows), *self.shape[1:]), lambda values: values[rows])

    def derived(self, shape: tuple[int, ...], change: Callable[[Floats], Floats]) -> "Tensor":
        """A tensor that is computed from all of this one when it is read."""
        return replace(self, shape=shape, load=lambda start, stop: change(self.read()).reshape(shape)[start:stop])


def within_share(values: Floats, original: Floats, share: float) -> bool:
    """Whether no value is off by more than this share of its row's largest."""
    return bool((np.abs(values - original) <= np.abs(original).max(axis=-1, keepdims=True) * share).all())
