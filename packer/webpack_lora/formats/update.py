"""What an adapter does to one layer, in floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .fullrank import Full
from .lowrank import Factors
from .tensor import Floats

Strength = float | Sequence[float]
"""One number, or one for each rank block."""


@dataclass(frozen=True)
class Update:
    """The weight W becomes `W + gain[:, None] * W + change`, and `bias` is added to the layer's own."""

    change: Factors | Full
    gain: Floats | None = None
    bias: Floats | None = None
    blocks: tuple[int, ...] = ()
    """The rank of each pair that `change` is a concatenation of."""

    def block_slices(self) -> list[slice]:
        ends = np.cumsum(self.blocks).tolist()
        return [slice(end - rank, end) for rank, end in zip(self.blocks, ends, strict=True)]

    def weighted(self, strength: Strength) -> "Update":
        """The gain and the bias follow the first block."""
        first = strength[0] if isinstance(strength, Sequence) else strength
        change: Factors | Full
        if isinstance(self.change, Factors):
            each = isinstance(strength, Sequence) and self.blocks
            weights = np.repeat(np.asarray(strength)[: len(self.blocks)], self.blocks) if each else first
            change = replace(self.change, weights=self.change.weights * weights)
        else:
            change = Full(self.change.values * np.float32(first))
        gain, bias = (None if values is None else values * np.float32(first) for values in (self.gain, self.bias))
        return Update(change, gain, bias, self.blocks)

    def difference(self, weight: Floats, start: int = 0) -> Floats:
        """What is added to these rows of the base's weight, the first of which is row `start`."""
        rows = slice(start, start + len(weight))
        if isinstance(self.change, Factors):
            added = replace(self.change, up=self.change.up[rows]).dense()
        else:
            added = self.change.values[rows]
        return added if self.gain is None else added + self.gain[rows, None] * weight
