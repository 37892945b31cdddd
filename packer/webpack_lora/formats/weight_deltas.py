"""What an adapter adds to weights without low-rank factors: rows of an embedding or a head, and float tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .tensor import Floats, Indices, Tensor
from .update import Strength, Update, first_block


@dataclass(frozen=True, eq=False)
class TokenRows:
    """The rows that an adapter changes in an embedding or a head, and those that it adds."""

    base_shape: tuple[int, int]
    size: int
    """How many rows the layer has with the adapter. It can be fewer than the base's."""
    ids: Indices
    """The base's rows that change, in ascending order."""
    changes: Tensor
    """What is added to each of those."""
    added: Tensor
    """The rows that follow the base's."""
    cut_error: float | None = None
    """What the rows that were left out amount to, relative to all changes."""

    @property
    def resizes(self) -> bool:
        return self.size != self.base_shape[0]

    def same_as(self, other: "TokenRows") -> bool:
        alike = (self.base_shape, self.size) == (other.base_shape, other.size) and np.array_equal(self.ids, other.ids)
        return self is other or (alike and self.added.equals(other.added) and self.changes.equals(other.changes))

    def within(self, max_error: float) -> "TokenRows":
        """Without the smallest changes, as far as this relative error allows."""
        squares = row_squares(self.changes)
        order = np.argsort(squares, kind="stable")
        lost = np.cumsum(squares[order])
        if not (count := int((lost <= max_error**2 * squares.sum()).sum())):
            return self
        kept, error = np.sort(order[count:]), float(np.sqrt(lost[count - 1] / (squares.sum() or 1)))
        return replace(self, ids=self.ids[kept], changes=self.changes.gathered(kept), cut_error=error)


@dataclass(frozen=True)
class WeightDeltas:
    rows: Mapping[str, TokenRows] = field(default_factory=dict)
    """By layer. Tied layers that change alike share one object."""
    floats: Mapping[str, Tensor] = field(default_factory=dict)
    """What is added to each float tensor, such as a norm's weight, by the tensor's name."""

    def __bool__(self) -> bool:
        return bool(self.rows or self.floats)

    @property
    def vocabulary(self) -> int | None:
        """None where it is the base's."""
        return next((rows.size for rows in self.rows.values() if rows.resizes), None)

    def within(self, max_error: float | None) -> "WeightDeltas":
        if max_error is None:
            return self
        cut = {rows: rows.within(max_error) for rows in set(self.rows.values())}
        return replace(self, rows={layer: cut[rows] for layer, rows in self.rows.items()})

    def describe(self) -> str:
        """A phrase such as "2 added tokens, 5 trained norms or other vectors". It is empty if there are none."""
        resized = next((rows.size - rows.base_shape[0] for rows in self.rows.values() if rows.resizes), 0)
        counts = {
            "added token": resized,
            "dropped token": -resized,
            "changed token row": sum(len(rows.ids) for rows in set(self.rows.values())),
            "trained norm or bias vector": len(self.floats),
        }
        return ", ".join(f"{count:,} {what}{'s' * (count > 1)}" for what, count in counts.items() if count > 0)


@dataclass(frozen=True)
class Adaptation:
    """All that one adapter does to its base."""

    layers: Mapping[str, Update]
    deltas: WeightDeltas


def row_squares(tensor: Tensor) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.square(slab).sum(axis=1, dtype=np.float64) for slab in tensor.slabs())])


def with_token_rows(table: Tensor, stack: Sequence[tuple[TokenRows, Strength]]) -> Tensor:
    """A layer's weight under these adapters.

    Strength multiplies the changes. An added row has no value in the base to fade to, so it is whole at any strength,
    and where several adapters add it, it is their mean, weighted by the size of their strengths.
    """
    count, width = table.shape
    active = [(rows, first_block(strength), share) for rows, strength in stack if (share := np.abs(strength).max())]

    def load(start: int, stop: int) -> Floats:
        values, shares = np.zeros((stop - start, width), np.float32), np.zeros((stop - start, 1), np.float32)
        if start < count:
            values[: count - start] = table.rows(start, min(stop, count))
        for rows, strength, share in active:
            first, last = np.searchsorted(rows.ids, (start, stop)).tolist()
            if first < last:
                values[rows.ids[first:last] - start] += np.float32(strength) * rows.changes.rows(first, last)
            first, last = max(start, count), min(stop, rows.size)
            if first < last:
                values[first - start : last - start] += np.float32(share) * rows.added.rows(first - count, last - count)
                shares[first - start : last - start] += share
        return np.divide(values, shares, out=values, where=shares > 0)

    size = max((rows.size for rows, _, _ in active if rows.resizes), default=count)
    return replace(table, shape=(size, width), dtype="F32", load=load)
