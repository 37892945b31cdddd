"""Arithmetic on an update that is never multiplied out: only rank x rank matrices are decomposed."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .tensor import Floats

Doubles = NDArray[np.float64]

Precision = TypeVar("Precision", np.float32, np.float64)

_SLAB_ROWS = 4096
# Gram matrices square the spread of a factor, so float64 resolves directions down to about 1e-8 of the strongest.
_NEGLIGIBLE = 1e-7
# In float32 they resolve about 1e-4 of the terms that the update is a sum of, and squares stay in range above 1e-30.
_CLEAR_IN_FLOAT32 = 1e-3
_MIN_FLOAT32_SQUARE = 1e-30


@dataclass(frozen=True)
class Factors:
    """The update `up @ diag(weights) @ down`."""

    up: Floats
    down: Floats
    weights: Doubles

    @property
    def rank(self) -> int:
        return len(self.weights)

    @cached_property
    def grams(self) -> tuple[Doubles, Doubles]:
        return cross(self.up), cross(self.down.T)

    @cached_property
    def norm(self) -> float:
        up, down = self.grams
        return math.sqrt(max(0.0, float(self.weights @ (up * down) @ self.weights)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.up), self.down.shape[1]

    @cached_property
    def spectrum(self) -> "Spectrum":
        return FactorSpectrum(self)

    def spectrum_to(self, rank: int) -> "Spectrum":
        """One that serves for a cut to this rank, found in a quarter of the time where float32 is enough."""
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            if (rough := _RoughSpectrum(self)).resolves(rank):
                return rough
        return self.spectrum

    def dense(self) -> Floats:
        return (self.up * self.weights).astype(np.float32) @ self.down

    def inner(self, other: "Factors") -> float:
        """The sum of the elementwise product."""
        return float(self.weights @ (cross(self.up, other.up) * cross(self.down.T, other.down.T)) @ other.weights)

    def part(self, ranks: slice) -> "Factors":
        return Factors(self.up[:, ranks], self.down[ranks], self.weights[ranks])


class Delta(Protocol):
    @property
    def norm(self) -> float: ...

    def inner(self, other: Factors) -> float: ...


def distance(a: Delta, b: Factors) -> float:
    """The Frobenius norm of the difference of two updates."""
    return math.sqrt(max(0.0, a.norm**2 + b.norm**2 - 2 * a.inner(b)))


class Spectrum(ABC):
    """The singular value decomposition of an update."""

    def __init__(self, values: Doubles) -> None:
        self.values: Doubles = np.where(values > _NEGLIGIBLE * values[0], values, 0.0)

    @abstractmethod
    def cut(self, rank: int) -> Factors:
        """The best approximation. Both factors are orthonormal, which suits rounding, and the weights hold the size."""

    def lost(self, rank: int) -> float:
        """The norm of what the best approximation of this rank leaves out."""
        return float(np.linalg.norm(self.values[rank:]))

    def rank_for(self, lost: float) -> int:
        """The least rank that leaves out no more than this."""
        tails = np.sqrt(np.cumsum(self.values[::-1] ** 2))
        return max(1, int((tails > lost).sum()))

    def inverse(self, rank: int) -> Doubles:
        values = self.values[:rank]
        inverse: Doubles = np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
        return inverse


class FactorSpectrum(Spectrum):
    """Each factor is an orthonormal matrix times the root of its Gram matrix, so the product of the two roots has the
    update's singular values. The orthonormal matrices are never formed: that would divide by zero where a factor is
    rank-deficient.
    """

    def __init__(self, factors: Factors) -> None:
        # Not the factors themselves: they hold this, and a cycle would keep both until the collector runs.
        self._up, self._down = factors.up, factors.down
        up_root, down_root = map(_root, factors.grams)
        self._up_root, self._down_root = up_root * factors.weights, down_root * factors.weights
        self._left, values, self._right = np.linalg.svd(self._up_root @ down_root.T)
        super().__init__(values)

    def cut(self, rank: int) -> Factors:
        to_up = (self._right[:rank] @ self._down_root).T * self.inverse(rank)
        to_down = (self._left[:, :rank].T @ self._up_root).T * self.inverse(rank)
        down = np.ascontiguousarray(times(self._down.T, to_down, np.float32).T)
        return Factors(times(self._up, to_up, np.float32), down, self.values[:rank])


class _RoughSpectrum(Spectrum):
    """From Gram matrices in float32. With `down @ down.T` as L @ L.T, `up @ weights @ L` has the update's singular
    values and left vectors. A cut projects the update onto those.
    """

    def __init__(self, factors: Factors) -> None:
        self._factors = factors
        up, down = ((factor.T @ factor).astype(np.float64) for factor in (factors.up, factors.down.T))
        self._in_range = min(np.diag(up).min(), np.diag(down).min()) > _MIN_FLOAT32_SQUARE
        self._terms = np.sqrt(factors.weights**2 @ (np.diag(up) * np.diag(down)))
        self._lower = factors.weights[:, None] * np.linalg.cholesky(down)
        self._projected = up @ self._lower
        squares, vectors = np.linalg.eigh(self._lower.T @ self._projected)
        self._vectors = vectors[:, ::-1]
        super().__init__(np.sqrt(np.maximum(squares[::-1], 0)))

    def resolves(self, rank: int) -> bool:
        return bool(self._in_range and self.values[rank] > _CLEAR_IN_FLOAT32 * self._terms)

    def cut(self, rank: int) -> Factors:
        vectors = self._vectors[:, :rank] * self.inverse(rank)
        to_up = self._lower @ vectors
        to_down = (self._projected @ vectors * self.inverse(rank)).T * self._factors.weights
        up, down = self._factors.up @ to_up.astype(np.float32), to_down.astype(np.float32) @ self._factors.down
        return Factors(up, down, self.values[:rank])


def _root(gram: Doubles) -> Doubles:
    """R such that R.T @ R is `gram`. Columns are brought to one size first, so that weak ones keep their digits."""
    sizes = np.sqrt(np.diag(gram))
    safe = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(gram / safe / safe[:, None])
    root: Doubles = np.sqrt(np.where(values > _NEGLIGIBLE**2 * values[-1], values, 0.0))[:, None] * vectors.T * sizes
    return root


def cross(a: Floats, b: Floats | None = None) -> Doubles:
    """a.T @ b in float64, or a.T @ a in half the time."""
    total = np.zeros((a.shape[1], (a if b is None else b).shape[1]))
    for start in range(0, len(a), _SLAB_ROWS):
        slab = a[start : start + _SLAB_ROWS].astype(np.float64)
        total += slab.T @ (slab if b is None else b[start : start + _SLAB_ROWS].astype(np.float64))
    return total


def times(tall: Floats, small: Doubles, kept_as: type[Precision]) -> NDArray[Precision]:
    """tall @ small, summed in float64."""
    product = np.empty((len(tall), small.shape[1]), kept_as)
    for start in range(0, len(tall), _SLAB_ROWS):
        product[start : start + _SLAB_ROWS] = tall[start : start + _SLAB_ROWS].astype(np.float64) @ small
    return product
