"""Rounds a matrix for the least error in its outputs, given how its inputs vary together.

The first sweep is GPTQ's, in the form that QuIP gives it, which needs no inverse. Coordinate descent then improves it.
"""

from typing import Any

import torch
from numpy.typing import NDArray

from ..formats.schemes.groups import GROUP, GroupedScheme
from .grid import LARGEST_STORED, Grid

_DAMPING = 0.01
_TRUST = 16
_SWEEPS = 2
_COLUMNS_AT_ONCE = 64
# A product with the Hessian is twice as fast for many groups together as for one.
_PULLS_AT_ONCE = 16 * GROUP


class Rounder:
    """It serves all the matrices that have the same inputs."""

    def __init__(self, moments: torch.Tensor, tokens: float) -> None:
        """`moments` is X.T @ X for so many rows of inputs. It is changed in place."""
        diagonal = moments.diagonal()
        # Inputs that are all zero leave the identity, and so rounding to the nearest level.
        moments /= diagonal.mean().clamp_min(torch.finfo().tiny)
        energies = diagonal.clone()
        # Few tokens show correlations that are only chance, so those are shrunk towards none.
        moments *= 1 - len(moments) / (len(moments) + _TRUST * tokens)
        diagonal.copy_(energies + _DAMPING)
        self._hessian, self._order = moments, energies.argsort(stable=True)
        ordered = moments[self._order[:, None], self._order]
        # Apple's GPUs lack this operation in some releases of PyTorch.
        factor = torch.linalg.cholesky(ordered.cpu() if ordered.is_mps else ordered).to(moments.device)
        pivots = factor.diagonal().clone()
        self._feedback = factor.div_(pivots)
        self._importance = pivots.square()[self._order.argsort()]
        """What a column's error costs once the later ones have made up for it."""

    def round(self, rows: torch.Tensor, scheme: GroupedScheme) -> list[NDArray[Any]]:
        """An array for each of the scheme's parts."""
        matrix = rows.T.contiguous()
        grid = Grid.fit(scheme, matrix, self._importance)
        levels, errors = self._carry_errors(matrix, grid)
        for _ in range(_SWEEPS):
            self._descend(levels, errors, grid)
        return grid.parts(levels)

    def _carry_errors(self, matrix: torch.Tensor, grid: Grid) -> tuple[torch.Tensor, torch.Tensor]:
        """Rounds the most important column first, and carries each one's error into those that are left."""
        wanted, groups = matrix[self._order], (self._order // GROUP).tolist()
        steps, lows = grid.steps_and_lows()
        # A column's target turns into its levels, and its values into its errors.
        levels, errors = wanted.clone(), wanted
        for stop in range(len(matrix), 0, -_COLUMNS_AT_ONCE):
            start = max(0, stop - _COLUMNS_AT_ONCE)
            for column in reversed(range(start, stop)):
                step, low, done = steps[groups[column]], lows[groups[column]], slice(column + 1, stop)
                level = levels[column]
                if column + 1 < stop:
                    level.addmv_(errors[done].T, self._feedback[done, column])
                level.sub_(low).div_(step).round_().clamp_(0, grid.scheme.top_level)
                errors[column].sub_(low).addcmul_(level, step, value=-1)
            if start:
                levels[:start].addmm_(self._feedback[start:stop, :start].T, errors[start:stop])
        places = self._order.argsort()
        return levels[places], errors[places]

    def _descend(self, levels: torch.Tensor, errors: torch.Tensor, grid: Grid) -> None:
        """Improves one group after another, with all others held."""
        for first in range(0, len(levels), _PULLS_AT_ONCE):
            last = min(first + _PULLS_AT_ONCE, len(levels))
            pulls = self._hessian[first:last] @ errors
            for start in range(first, last, GROUP):
                columns = slice(start, start + GROUP)
                own_pulls, pulls = pulls[:GROUP], pulls[GROUP:]
                moved = _improve_group(
                    grid, start // GROUP, levels[columns], self._hessian[columns, columns], own_pulls
                )
                errors[columns] -= moved
                pulls.addmm_(self._hessian[start + GROUP : last, columns], moved, alpha=-1)


def _improve_group(
    grid: Grid, group: int, levels: torch.Tensor, hessian: torch.Tensor, pulls: torch.Tensor
) -> torch.Tensor:
    """Gives a group its best spread and centre, and then each value its best level. Returns each value's change."""
    moved = _move_group(grid, group, levels, hessian, pulls)
    pulls -= hessian @ moved
    step, _ = grid.steps_and_lows(group)
    before, stiffness = levels.clone(), hessian.diagonal()[:, None] * step
    for level, pull, resistance, coupling in zip(levels, pulls, stiffness, hessian, strict=True):
        best = torch.addcdiv(level, pull, resistance).round_().clamp_(0, grid.scheme.top_level)
        pulls.addr_(coupling, (level - best).mul_(step))
        level.copy_(best)
    return moved.addcmul_(levels - before, step)


def _move_group(
    grid: Grid, group: int, levels: torch.Tensor, hessian: torch.Tensor, pulls: torch.Tensor
) -> torch.Tensor:
    """Least squares for a group's spread and centre, kept in the rows where it still helps once they are whole."""
    spreads, centres = grid.spreads[group], grid.centres[group]
    places, pulls = levels * (2 / grid.scheme.top_level) - 1, pulls / grid.scales
    coupled = hessian @ places
    of_spread, of_both, of_centre = (places * coupled).sum(0), coupled.sum(0), hessian.sum()
    on_spread, on_centre = (places * pulls).sum(0), pulls.sum(0)
    determinant = (of_spread * of_centre - of_both.square()).clamp_min(1e-12)
    wider = (spreads + (of_centre * on_spread - of_both * on_centre) / determinant).round().clamp(1, LARGEST_STORED)
    wider -= spreads
    higher = (centres + (on_centre - of_both * wider) / of_centre).round().clamp(-LARGEST_STORED, LARGEST_STORED)
    higher -= centres
    cost = of_spread * wider.square() + 2 * of_both * wider * higher + of_centre * higher.square()
    helps = cost < 2 * (on_spread * wider + on_centre * higher)
    wider, higher = torch.where(helps, wider, 0), torch.where(helps, higher, 0)
    spreads += wider
    centres += higher
    return (places * wider + higher) * grid.scales
