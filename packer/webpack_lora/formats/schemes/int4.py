"""Four bits a value, in groups of 32 that each have their own spread and centre. docs/format.md describes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...support.parallel import map_in_threads
from ..tensor import Floats, Tensor
from ..writer import FolderWriter
from .int8 import Int8s, quantise_rows
from .scheme import Parts, Scheme

GROUP = 32
_HALF = np.float32(7.5)
_REFITS = 2
# Few enough to stay in the processor's cache through all the passes.
_VALUES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Int4Rows:
    levels: NDArray[np.uint8]
    """Two to a byte, the first in the low half."""
    groups: Int8s
    """[rows, groups, 2]: the spread and the centre, in units of the row's scale."""
    scales: Floats

    def values(self, cols: int) -> Floats:
        levels = np.stack([self.levels & 15, self.levels >> 4], axis=-1).reshape(len(self.levels), -1)
        groups = self.groups * self.scales[:, None, None]
        values: Floats = (grouped(levels) / _HALF - 1) * groups[..., :1] + groups[..., 1:]
        return values.reshape(len(levels), -1)[:, :cols]


def grouped(rows: NDArray[np.number]) -> Floats:
    """[rows, groups, GROUP], with the last value of a row repeated to fill its last group."""
    filled = np.pad(rows, ((0, 0), (0, -rows.shape[1] % GROUP)), "edge") if rows.shape[1] % GROUP else rows
    return filled.astype(np.float32, copy=False).reshape(len(rows), -1, GROUP)


def quantise(values: Floats) -> Int4Rows:
    step = max(1, _VALUES_AT_ONCE // values.shape[1])
    pieces = [_quantise(values[start : start + step]) for start in range(0, len(values), step)]
    return Int4Rows(*(np.concatenate(part) for part in zip(*(vars(piece).values() for piece in pieces), strict=True)))


def _quantise(values: Floats) -> Int4Rows:
    rows, cols = values.shape
    # A group to a column, because NumPy is slow to reduce along a short row.
    x = np.ascontiguousarray(grouped(values).reshape(-1, GROUP).T)
    low, high, mean = x.min(axis=0), x.max(axis=0), x.mean(axis=0)
    spread, centre = (high - low) / 2, (high + low) / 2
    # Least squares on the chosen levels: it gives up a little at the ends for the many values between.
    for _ in range(_REFITS):
        levels = _nearest(x, spread, centre)
        middle = levels.mean(axis=0)
        levels -= middle
        slope = np.einsum("ij,ij->j", levels, x) / np.maximum(np.einsum("ij,ij->j", levels, levels), 0.5)
        spread, centre = slope * _HALF, mean + slope * (_HALF - middle)

    steps, scales = quantise_rows(np.stack([spread, centre], axis=-1).reshape(rows, -1))
    spread, centre = (steps * scales[:, None]).reshape(-1, 2).T
    chosen = _nearest(x, spread, centre).astype(np.uint8)
    paired = (chosen[::2] | chosen[1::2] << 4).T.reshape(rows, -1)[:, : (cols + 1) // 2]
    return Int4Rows(paired.astype(np.uint8), steps.reshape(rows, -1, 2), scales)


def _nearest(x: Floats, spread: Floats, centre: Floats) -> Floats:
    levels = x - centre
    levels /= np.where(spread / _HALF > 0, spread / _HALF, np.float32(np.inf))
    levels += _HALF
    nearest: Floats = np.clip(np.rint(levels, out=levels), 0, 15, out=levels)
    return nearest


class Int4(Scheme):
    name = "int4"
    bytes_per_weight = 0.5 + 2 / GROUP
    format_version = 1

    def parts(self, shape: tuple[int, ...]) -> Parts:
        rows, cols = shape
        return {".q": ("u4", shape), ".g": ("i8", (rows, -(-cols // GROUP), 2)), ".s": ("f32", (rows,))}

    def write(self, writer: FolderWriter, name: str, tensor: Tensor) -> float:
        groups, scales, squares = [], [], np.zeros(2)

        def measured(slab: Floats) -> tuple[Int4Rows, list[float]]:
            rows = quantise(slab)
            return rows, [np.square(part).sum(dtype=np.float64) for part in (rows.values(slab.shape[1]) - slab, slab)]

        def rounded() -> Iterator[NDArray[Any]]:
            for rows, sums in map_in_threads(measured, tensor.slabs()):
                groups.append(rows.groups)
                scales.append(rows.scales)
                squares[:] += sums
                yield rows.levels

        writer.add(f"{name}.q", "u4", tensor.shape, rounded(), scheme=self.name)
        writer.add_array(f"{name}.g", "i8", np.concatenate(groups))
        writer.add_array(f"{name}.s", "f32", np.concatenate(scales))
        return float(np.sqrt(squares[0] / (squares[1] or 1)))

    def decode(self, parts: Sequence[NDArray[Any]], cols: int) -> Floats:
        return Int4Rows(*parts).values(cols)

    def within_rounding(self, packed: Floats, original: Floats, slack: float) -> bool:
        # No group is worse than sixteen even levels between its ends, and the rounding of its spread and centre.
        groups = grouped(original)
        allowed = np.ptp(groups, axis=-1) / 30 + np.abs(original).max(axis=-1, keepdims=True) * (slack + 1.2 / 127)
        return bool((np.sqrt(np.square(grouped(packed) - groups).mean(axis=-1)) <= allowed).all())
