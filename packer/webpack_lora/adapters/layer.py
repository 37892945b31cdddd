"""One layer of an adapter. Its tensors stay in the file until its update is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..formats.fullrank import DenseDelta
from ..formats.lowrank import Factors
from ..formats.tensor import Floats, Indices, Tensor
from ..formats.update import Update

# A difference below this share of what PiSSA or OLoRA moved is the noise of a decomposition in float32.
_DECOMPOSITION_NOISE = 2e-5


@dataclass(frozen=True)
class Pair:
    """The update `scale * up @ down`."""

    down: Tensor
    up: Tensor
    scale: float

    @property
    def rank(self) -> int:
        return self.down.shape[0]

    def factors(self) -> Factors:
        return Factors(self.up.read(), self.down.read(), np.full(self.rank, self.scale))


@dataclass(frozen=True)
class Initialisation:
    """One that moved a part of the base's weight into the factors."""

    method: str
    module: str
    """The trainer's, whose weight was decomposed. It may be split into several layers."""


@dataclass(frozen=True)
class Layer:
    shape: tuple[int, int]
    pairs: tuple[Pair, ...] = ()
    """The rank blocks."""
    products: tuple[Callable[[], DenseDelta], ...] = ()
    """The updates that are not low-rank."""
    biases: tuple[Callable[[], Floats], ...] = ()
    magnitude: Tensor | None = None
    """DoRA's: [out] for the rows' norms, or [1, in] for the columns'."""
    weight: Tensor | None = None
    """The base's, where DoRA needs it."""
    kernel: tuple[int, ...] = ()
    """A convolution's size. Its taps count among the inputs."""
    initialisation: Initialisation | None = None
    moved: Callable[[], Factors] | None = None
    """The part that the initialisation moved, once the base is known."""
    fused_norms: Callable[[], Floats] | None = None
    """The columns' norms in the trainer's fused layer, of which this is a part."""

    @property
    def low_rank(self) -> bool:
        return not self.products and (self.magnitude is None or len(self.magnitude.shape) == 1)

    def with_rows(self, rows: Indices) -> "Layer":
        """These of its outputs, in this order."""

        def pick_product(product: Callable[[], DenseDelta]) -> Callable[[], DenseDelta]:
            return lambda: DenseDelta(product().values[rows])

        def pick_bias(bias: Callable[[], Floats]) -> Callable[[], Floats]:
            return lambda: bias()[rows]

        magnitude = self.magnitude
        return replace(
            self,
            shape=(len(rows), self.shape[1]),
            pairs=tuple(replace(pair, up=pair.up.picked(rows)) for pair in self.pairs),
            products=tuple(map(pick_product, self.products)),
            biases=tuple(map(pick_bias, self.biases)),
            magnitude=magnitude.picked(rows) if magnitude and len(magnitude.shape) == 1 else magnitude,
        )

    def joined(self, other: "Layer") -> "Layer":
        """With the other's terms added to its own."""
        return replace(
            self,
            pairs=self.pairs + other.pairs,
            products=self.products + other.products,
            biases=self.biases + other.biases,
        )

    def update(self) -> Update:
        """Until it has the base's weight, a DoRA layer gives only its direction."""
        # A layer that was trained with another vocabulary has the base's shape, and factors of its own.
        return self._update().resized(self.shape[0])

    def column_norms(self) -> Floats:
        """Of the base's weight plus the change, before a DoRA rescales it."""
        assert self.weight is not None
        weight = self.weight.read()
        return _norms(weight + Update(self._change()).difference(weight), axis=0)

    def _update(self) -> Update:
        change = self._change()
        bias = reduce(np.add, (read() for read in self.biases)) if self.biases else None
        blocks = tuple(pair.rank for pair in self.pairs) if len(self.pairs) > 1 and not self.products else ()
        plain = Update(change, None, bias, blocks)
        if self.magnitude is None or self.weight is None:
            return plain
        if len(self.magnitude.shape) == 2:
            weight = self.weight.read()
            moved = weight + plain.difference(weight)
            columns = self.fused_norms() if self.fused_norms else _norms(moved, axis=0)
            return Update(DenseDelta(moved * _ratio(self.magnitude.read(), columns) - weight), None, bias)

        norms: list[Floats] = []
        for slab in self.weight.slabs():
            norms.append(_norms(slab + plain.difference(slab, sum(map(len, norms))), axis=1))
        ratio = _ratio(self.magnitude.read(), np.concatenate(norms))
        if isinstance(change, Factors):
            return Update(replace(change, up=change.up * ratio[:, None]), ratio - 1, bias)
        return Update(DenseDelta(change.values * ratio[:, None]), ratio - 1, bias)

    def _change(self) -> Factors | DenseDelta:
        if self.products:
            terms: list[Factors | DenseDelta] = [
                *(read() for read in self.products),
                *(pair.factors() for pair in self.pairs),
            ]
            return terms[0] if len(terms) == 1 else DenseDelta(np.sum([term.dense() for term in terms], axis=0))
        if not self.pairs:
            up, down = (np.zeros(shape, np.float32) for shape in ((self.shape[0], 1), (1, self.shape[1])))
            return Factors(up, down, np.zeros(1))
        parts = [pair.factors() for pair in self.pairs]
        trained = parts[0] if len(parts) == 1 else _side_by_side(parts)
        return _less(trained, self.moved()) if self.moved else trained


def deinterleaved_rows(count: int, head: int) -> Indices:
    """The order that takes q or k from RoPE on neighbouring rows to transformers' RoPE on a head's halves."""
    return np.arange(count).reshape(-1, head // 2, 2).swapaxes(1, 2).ravel()


def _side_by_side(parts: list[Factors]) -> Factors:
    up, down = np.hstack([part.up for part in parts]), np.vstack([part.down for part in parts])
    return Factors(up, down, np.concatenate([part.weights for part in parts]))


def _less(trained: Factors, moved: Factors) -> Factors:
    """The two nearly cancel, so their difference gets factors of its own before anything is rounded."""
    both = _side_by_side([trained, replace(moved, weights=-moved.weights)])
    found = both.spectrum.cut(min(both.rank, *both.shape))
    return found if found.norm > _DECOMPOSITION_NOISE * moved.norm else replace(found, weights=0 * found.weights)


def _norms(matrix: Floats, axis: int) -> Floats:
    norms: Floats = np.sqrt(np.square(matrix).sum(axis=axis, dtype=np.float64)).astype(np.float32)
    return norms


def _ratio(magnitude: Floats, norms: Floats) -> Floats:
    """A row of zeros has no direction, and stays as it is."""
    ratio: Floats = np.divide(magnitude, norms, out=np.ones_like(magnitude), where=norms > 0)
    return ratio
