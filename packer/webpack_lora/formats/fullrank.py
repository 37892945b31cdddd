"""Updates that are not low-rank, and so can only be approximated by factors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .lowrank import Factors, FactorSpectrum, Spectrum, cross, times
from .tensor import Floats


@dataclass(frozen=True)
class DenseDelta:
    values: Floats

    @cached_property
    def norm(self) -> float:
        return float(np.sqrt(np.einsum("ij,ij->", self.values, self.values, dtype=np.float64)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def dense(self) -> Floats:
        return self.values

    def inner(self, other: Factors) -> float:
        """The sum of the elementwise product."""
        projected = times(self.values, other.down.T.astype(np.float64), np.float64)
        return float((projected * other.up).sum(axis=0) @ other.weights)

    @cached_property
    def spectrum(self) -> Spectrum:
        return _FullSpectrum(self.values)


@dataclass(frozen=True)
class Kronecker(DenseDelta):
    """LoKr. Its two small factors give its spectrum."""

    left: Floats
    right: Floats

    @classmethod
    def of(cls, left: Floats, right: Floats) -> "Kronecker":
        return cls(np.kron(left, right).astype(np.float32, copy=False), left, right)

    @cached_property
    def spectrum(self) -> Spectrum:
        return _KroneckerSpectrum(self.left, self.right)


@dataclass(frozen=True)
class Hadamard(DenseDelta):
    """LoHa. It has exact factors, whose rank is the product of its two ranks."""

    first: Factors
    second: Factors

    @classmethod
    def of(cls, first: Factors, second: Factors) -> "Hadamard":
        return cls(first.dense() * second.dense(), first, second)

    @cached_property
    def spectrum(self) -> Spectrum:
        a, b = self.first, self.second
        if a.rank * b.rank >= min(self.shape):
            return _FullSpectrum(self.values)
        up = (a.up[:, :, None] * b.up[:, None, :]).reshape(len(a.up), -1)
        down = (a.down[:, None] * b.down[None]).reshape(a.rank * b.rank, -1)
        return FactorSpectrum(Factors(up, down, np.outer(a.weights, b.weights).ravel()))


class _FullSpectrum(Spectrum):
    """From the Gram matrix of the shorter side."""

    def __init__(self, matrix: Floats) -> None:
        self._wide = matrix.shape[0] < matrix.shape[1]
        self._tall = matrix.T if self._wide else matrix
        squares, vectors = np.linalg.eigh(cross(self._tall))
        self._vectors = vectors[:, ::-1]
        super().__init__(np.sqrt(np.maximum(squares[::-1], 0)))

    def cut(self, rank: int) -> Factors:
        short = self._vectors[:, :rank]
        sides = (times(self._tall, short * self.inverse(rank), np.float32), short.astype(np.float32))
        up, down = sides[::-1] if self._wide else sides
        return Factors(np.ascontiguousarray(up), np.ascontiguousarray(down.T), self.values[:rank])


class _KroneckerSpectrum(Spectrum):
    """Each singular value is the product of one from each factor, and its vectors are their Kronecker products."""

    def __init__(self, left: Floats, right: Floats) -> None:
        self._parts = [np.linalg.svd(part.astype(np.float64), full_matrices=False) for part in (left, right)]
        products = np.outer(*(part.S for part in self._parts))
        self._order = np.unravel_index(np.argsort(-products, axis=None, kind="stable"), products.shape)
        super().__init__(products[self._order])

    def cut(self, rank: int) -> Factors:
        (left, right), (i, j) = self._parts, (order[:rank] for order in self._order)
        up = (left.U[:, None, i] * right.U[None, :, j]).reshape(-1, len(i))
        down = (left.Vh[i, :, None] * right.Vh[j, None, :]).reshape(len(i), -1)
        return Factors(up.astype(np.float32), down.astype(np.float32), self.values[:rank])
