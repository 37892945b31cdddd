"""What an adapter does to one layer, in floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .fullrank import DenseDelta
from .lowrank import Factors
from .tensor import Floats

Strength = float | Sequence[float]
"""One number, or one for each rank block."""


def first_block(strength: Strength) -> float:
    """The strength of whatever is in no rank block."""
    return strength[0] if isinstance(strength, Sequence) else strength


@dataclass(frozen=True)
class Update:
    """The weight W becomes `W + gain[:, None] * W + change`, and `bias` is added to the layer's own."""

    change: Factors | DenseDelta
    gain: Floats | None = None
    bias: Floats | None = None
    blocks: tuple[int, ...] = ()
    """The rank of each pair that `change` is a concatenation of."""

    def block_slices(self) -> list[slice]:
        ends = np.cumsum(self.blocks).tolist()
        return [slice(end - rank, end) for rank, end in zip(self.blocks, ends, strict=True)]

    def weighted(self, strength: Strength) -> "Update":
        """The gain and the bias follow the first block."""
        first = first_block(strength)
        change: Factors | DenseDelta
        if isinstance(self.change, Factors):
            each = isinstance(strength, Sequence) and self.blocks
            weights = np.repeat(np.asarray(strength)[: len(self.blocks)], self.blocks) if each else first
            change = replace(self.change, weights=self.change.weights * weights)
        else:
            change = DenseDelta(self.change.values * np.float32(first))
        gain, bias = (None if values is None else values * np.float32(first) for values in (self.gain, self.bias))
        return Update(change, gain, bias, self.blocks)

    def resized(self, count: int) -> "Update":
        """For the layer's first `count` rows. Any that it lacks are left as they are."""
        if count == self.change.shape[0]:
            return self

        def fitted(values: Floats) -> Floats:
            return np.pad(values[:count], [(0, max(0, count - len(values)))] + [(0, 0)] * (values.ndim - 1))

        old = self.change
        change = replace(old, up=fitted(old.up)) if isinstance(old, Factors) else DenseDelta(fitted(old.values))
        gain, bias = (None if values is None else fitted(values) for values in (self.gain, self.bias))
        return Update(change, gain, bias, self.blocks)

    def difference(self, weight: Floats, start: int = 0) -> Floats:
        """What is added to these rows of the base's weight, the first of which is row `start`."""
        rows = slice(start, start + len(weight))
        if isinstance(self.change, Factors):
            added = replace(self.change, up=self.change.up[rows]).dense()
        else:
            added = self.change.values[rows]
        return added if self.gain is None else added + self.gain[rows, None] * weight
