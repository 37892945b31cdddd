"""What int4 and int6 share: evenly spaced levels, in groups of 32 values that each have their own spread and centre."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...support.parallel import map_in_threads
from ..tensor import Floats, Tensor
from ..writer import FolderWriter
from .int8 import Int8s, quantise_rows
from .scheme import Parts, Scheme

GROUP = 32
_REFITS = 2
# Few enough to stay in the processor's cache through all the passes.
_VALUES_AT_ONCE = 2**16

Levels = NDArray[np.uint8]


class GroupedScheme(Scheme):
    top_level: int
    nudges: Sequence[tuple[int, int]] = ()
    """Changes to a group's stored spread and centre, each of which is kept where it rounds the group better."""

    @abstractmethod
    def level_parts(self, shape: tuple[int, ...]) -> Parts:
        """The entries that hold the levels."""

    @abstractmethod
    def split(self, levels: Levels, cols: int) -> list[Levels]:
        """Into those entries. A row of `levels` is filled out to whole groups."""

    @abstractmethod
    def join(self, parts: Sequence[Levels], cols: int) -> Levels: ...

    def parts(self, shape: tuple[int, ...]) -> Parts:
        rows, cols = shape
        return self.level_parts(shape) | {".g": ("i8", (rows, -(-cols // GROUP), 2)), ".s": ("f32", (rows,))}

    def quantise(self, values: Floats) -> list[NDArray[Any]]:
        """An array for each of its parts."""
        step, cols = max(1, _VALUES_AT_ONCE // values.shape[1]), values.shape[1]
        pieces = (_fit(values[start : start + step], self) for start in range(0, len(values), step))
        stored = [[*self.split(levels, cols), groups, scales] for levels, groups, scales in pieces]
        return [np.concatenate(part) for part in zip(*stored, strict=True)]

    def write(self, writer: FolderWriter, name: str, tensor: Tensor) -> float:
        (first, (kind, _)), *others = self.parts(tensor.shape).items()
        waiting, squares = [], np.zeros(2)

        def measured(slab: Floats) -> tuple[list[NDArray[Any]], list[float]]:
            parts = self.quantise(slab)
            error = self.decode(parts, slab.shape[1]) - slab
            return parts, [np.square(each).sum(dtype=np.float64) for each in (error, slab)]

        def rounded() -> Iterator[NDArray[Any]]:
            for parts, sums in map_in_threads(measured, tensor.slabs()):
                waiting.append(parts[1:])
                squares[:] += sums
                yield parts[0]

        writer.add(name + first, kind, tensor.shape, rounded(), scheme=self.name)
        for (suffix, (kind, shape)), slabs in zip(others, zip(*waiting, strict=True), strict=True):
            writer.add(name + suffix, kind, shape, slabs)
        return float(np.sqrt(squares[0] / (squares[1] or 1)))

    def decode(self, parts: Sequence[NDArray[Any]], cols: int) -> Floats:
        *levels, steps, scales = parts
        groups, half = steps * scales[:, None, None], np.float32(self.top_level / 2)
        values: Floats = (_grouped(self.join(levels, cols)) / half - 1) * groups[..., :1] + groups[..., 1:]
        return values.reshape(len(scales), -1)[:, :cols]

    def within_rounding(self, packed: Floats, original: Floats, slack: float) -> bool:
        # No group is worse than even levels between its ends, and the rounding of its spread and centre.
        groups, largest = _grouped(original), np.abs(original).max(axis=-1, keepdims=True)
        allowed = np.ptp(groups, axis=-1) / (2 * self.top_level) + largest * (slack + 1.2 / 127)
        return bool((np.sqrt(np.square(_grouped(packed) - groups).mean(axis=-1)) <= allowed).all())


def pack_bits(levels: Levels, bits: int, cols: int) -> Levels:
    """The first of the values that share a byte takes its lowest bits."""
    each = 8 // bits
    packed = levels[:, ::each].copy()
    for place in range(1, each):
        packed |= levels[:, place::each] << place * bits
    return packed[:, : -(-cols // each)]


def unpack_bits(packed: Levels, bits: int, cols: int) -> Levels:
    fields = [packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
    return np.stack(fields, axis=-1).reshape(len(packed), -1)[:, :cols].astype(np.uint8, copy=False)


def _grouped(rows: NDArray[np.number]) -> Floats:
    """[rows, groups, GROUP], with the last value of a row repeated to fill its last group."""
    filled = np.pad(rows, ((0, 0), (0, -rows.shape[1] % GROUP)), "edge") if rows.shape[1] % GROUP else rows
    return filled.astype(np.float32, copy=False).reshape(len(rows), -1, GROUP)


def _fit(values: Floats, scheme: GroupedScheme) -> tuple[Levels, Int8s, Floats]:
    """The levels, each group's spread and centre in units of its row's scale, and those scales."""
    rows, half = len(values), np.float32(scheme.top_level / 2)
    # A group to a column, because NumPy is slow to reduce along a short row.
    x = np.ascontiguousarray(_grouped(values).reshape(-1, GROUP).T)
    low, high, mean = x.min(axis=0), x.max(axis=0), x.mean(axis=0)
    spread, centre = (high - low) / 2, (high + low) / 2
    # Least squares on the chosen levels: it gives up a little at the ends for the many values between.
    for _ in range(_REFITS):
        levels = _nearest(x, spread, centre, half)
        middle = levels.mean(axis=0)
        levels -= middle
        slope = np.einsum("ij,ij->j", levels, x) / np.maximum(np.einsum("ij,ij->j", levels, levels), 0.5)
        spread, centre = slope * half, mean + slope * (half - middle)

    steps, scales = quantise_rows(np.stack([spread, centre], axis=-1).reshape(rows, -1))
    if scheme.nudges:
        units = np.repeat(scales, x.shape[1] // rows)
        steps = _best_nearby(x, steps.reshape(-1, 2), units, half, scheme.nudges).reshape(rows, -1)
    spread, centre = (steps * scales[:, None]).reshape(-1, 2).T
    return _nearest(x, spread, centre, half).astype(np.uint8).T.reshape(rows, -1), steps.reshape(rows, -1, 2), scales


def _best_nearby(x: Floats, steps: Int8s, units: Floats, half: np.float32, nudges: Sequence[tuple[int, int]]) -> Int8s:
    """Each group's spread and centre, or whichever nudge of them leaves the least error."""
    tried = np.clip(steps + np.array([(0, 0), *nudges])[:, None], -127, 127).astype(np.int8)
    errors = []
    for candidate in tried:
        spread, centre = candidate.T * units
        error = _nearest(x, spread, centre, half)
        error *= spread / half
        error += centre - spread
        error -= x
        # In units of the scale, since the squares of very small or large values would leave float32's range.
        error /= np.where(units > 0, units, 1)
        errors.append(np.einsum("ij,ij->j", error, error))
    best: Int8s = tried[np.argmin(errors, axis=0), np.arange(len(steps))]
    return best


def _nearest(x: Floats, spread: Floats, centre: Floats, half: np.float32) -> Floats:
    levels = x - centre
    levels /= np.where(spread / half > 0, spread / half, np.float32(np.inf))
    levels += half
    nearest: Floats = np.clip(np.rint(levels, out=levels), 0, 2 * half, out=levels)
    return nearest
