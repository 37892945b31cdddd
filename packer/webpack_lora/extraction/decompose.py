"""The strongest directions of a difference, by randomised subspace iteration over slabs of its rows."""

from dataclasses import dataclass

import numpy as np

from ..formats.lowrank import Doubles
from ..formats.tensor import Floats
from .difference import Difference, squared_norm

_ITERATIONS = 5
_MIN_SPARE_DIRECTIONS = 16
# A direction counts if it is this many times as strong as rounding alone would make one.
_MARGIN = 1.1
# Below this share of the strongest direction, float32's sums resolve nothing.
_NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class Decomposition:
    up: Floats
    down: Floats
    change: float
    """The squared norm of the difference."""
    missed: float
    """That of what `up @ down` leaves of it."""
    missed_beyond_rounding: float
    """The same, with each value allowed the half step by which saving may have moved it."""


def decompose(difference: Difference, rank: int) -> Decomposition:
    """Factors of at most this rank. Directions that are no stronger than the rounding are left out."""
    basis = _row_space(difference, min(rank + max(_MIN_SPARE_DIRECTIONS, rank // 2), *difference.shape))
    projected = np.empty((difference.shape[0], basis.shape[1]), np.float32)
    gram = np.zeros((basis.shape[1],) * 2)
    for slab in difference.slabs():
        projected[slab.rows] = slab.change @ basis
        gram += (part := projected[slab.rows].astype(np.float64)).T @ part
    squares, vectors = np.linalg.eigh(gram)
    values = np.sqrt(np.maximum(squares[::-1][:rank], 0))
    values = values[values > _NEGLIGIBLE * values[0]]
    turn = vectors[:, ::-1][:, : len(values)]
    left, right = projected @ (turn / values).astype(np.float32), basis @ turn.astype(np.float32)

    kept = values > _MARGIN * _rounding_strength(difference, left, right)
    kept[0] = True
    roots = np.sqrt(values[kept]).astype(np.float32)
    return _measured(difference, left[:, kept] * roots, np.ascontiguousarray((right[:, kept] * roots).T))


def _row_space(difference: Difference, size: int) -> Floats:
    """Orthonormal columns. They start from a fixed seed, so the same models give the same adapter."""
    basis = np.random.default_rng(0).standard_normal((difference.shape[1], size), np.float32)
    for _ in range(_ITERATIONS):
        product = np.zeros(basis.shape)
        for slab in difference.slabs():
            product += slab.change.T @ (slab.change @ basis)
        basis = np.linalg.qr(product).Q.astype(np.float32)
    return basis


def _rounding_strength(difference: Difference, left: Floats, right: Floats) -> Doubles:
    """For each pair of singular vectors, the singular value that rounding alone would give it.

    Noise of variance v has a largest singular value of sqrt(v * rows) + sqrt(v * columns). Rounding's variance is
    step**2 / 12, and some rows and columns have far larger steps than others, so each pair weights them by its use.
    """
    rows, columns = np.zeros((2, difference.shape[0])), np.zeros((2, difference.shape[1]))
    for slab in difference.slabs():
        for i, squares in enumerate((np.square(slab.steps) / np.float32(12), np.square(slab.change))):
            rows[i, slab.rows] = squares.sum(axis=1)
            columns[i] += squares.sum(axis=0)
    # Where an update is far below a step, most values stay as they were, and the noise is no more than what moved.
    strength: Doubles = np.sqrt(rows.min(axis=0) @ left**2) + np.sqrt(columns.min(axis=0) @ right**2)
    return strength


def _measured(difference: Difference, up: Floats, down: Floats) -> Decomposition:
    change = missed = beyond = 0.0
    for slab in difference.slabs():
        rest = np.abs(slab.change - up[slab.rows] @ down)
        change += squared_norm(slab.change)
        missed += squared_norm(rest)
        beyond += squared_norm(np.maximum(rest - slab.steps / 2, 0))
    return Decomposition(up, down, change, missed, beyond)
