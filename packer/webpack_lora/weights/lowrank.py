"""Arithmetic on an update that is never multiplied out: only rank x rank matrices are decomposed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .tensor import Floats

Doubles = NDArray[np.float64]

_SLAB_ROWS = 4096
# Gram matrices square the spread of a factor, so float64 resolves directions down to about 1e-8 of the strongest.
_NEGLIGIBLE = 1e-7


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
        return _cross(self.up), _cross(self.down.T)

    @cached_property
    def norm(self) -> float:
        up, down = self.grams
        return math.sqrt(max(0.0, float(self.weights @ (up * down) @ self.weights)))

    def dense(self) -> Floats:
        return ((self.up * self.weights) @ self.down).astype(np.float32)


def distance(a: Factors, b: Factors) -> float:
    """The Frobenius norm of the difference of two updates."""
    shared = float(a.weights @ (_cross(a.up, b.up) * _cross(a.down.T, b.down.T)) @ b.weights)
    return math.sqrt(max(0.0, a.norm**2 + b.norm**2 - 2 * shared))


class Spectrum:
    """The singular value decomposition of an update.

    Each factor is an orthonormal matrix times the root of its Gram matrix, so the product of the two roots has the
    update's singular values. The orthonormal matrices are never formed: that would divide by zero where a factor is
    rank-deficient.
    """

    def __init__(self, factors: Factors) -> None:
        self.factors = factors
        self._up_root, self._down_root = map(_root, factors.grams)
        core = (self._up_root * factors.weights) @ self._down_root.T
        self._left, values, self._right = np.linalg.svd(core)
        self.values: Doubles = np.where(values > _NEGLIGIBLE * values[0], values, 0.0)

    def lost(self, rank: int) -> float:
        """The norm of what the best approximation of this rank leaves out."""
        return float(np.linalg.norm(self.values[rank:]))

    def cut(self, rank: int) -> Factors:
        """The best approximation. Both factors are orthonormal, which suits rounding, and the weights hold the size."""
        factors, values = self.factors, self.values[:rank]
        inverse = np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)
        to_up = (self._right[:rank] @ self._down_root * factors.weights).T * inverse
        to_down = (self._left[:, :rank].T @ self._up_root * factors.weights).T * inverse
        return Factors(_times(factors.up, to_up), np.ascontiguousarray(_times(factors.down.T, to_down).T), values)


def _root(gram: Doubles) -> Doubles:
    """R such that R.T @ R is `gram`. Columns are brought to one size first, so that weak ones keep their digits."""
    sizes = np.sqrt(np.diag(gram))
    safe = np.where(sizes > 0, sizes, 1.0)
    values, vectors = np.linalg.eigh(gram / safe / safe[:, None])
    root: Doubles = np.sqrt(np.where(values > _NEGLIGIBLE**2 * values[-1], values, 0.0))[:, None] * vectors.T * sizes
    return root


def _cross(a: Floats, b: Floats | None = None) -> Doubles:
    """a.T @ b in float64, or a.T @ a in half the time."""
    total = np.zeros((a.shape[1], (a if b is None else b).shape[1]))
    for start in range(0, len(a), _SLAB_ROWS):
        slab = a[start : start + _SLAB_ROWS].astype(np.float64)
        total += slab.T @ (slab if b is None else b[start : start + _SLAB_ROWS].astype(np.float64))
    return total


def _times(tall: Floats, small: Doubles) -> Floats:
    slabs = [(tall[start : start + _SLAB_ROWS] @ small).astype(np.float32) for start in range(0, len(tall), _SLAB_ROWS)]
    return np.concatenate(slabs)
