"""The levels that each group of a matrix can take, as int4 and int6 store them."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from ..formats.schemes.groups import GROUP, GroupedScheme

LARGEST_STORED = 127
# Shares of a group's range from which a fit starts. Each ends in another local minimum.
_STARTS = (1, 0.9, 0.8, 1.05, 0.95)
_REFITS = 2
_VALUES_AT_ONCE = 2**18


@dataclass
class Grid:
    """Here a matrix is [columns, rows], since it is rounded a column at a time."""

    scheme: GroupedScheme
    spreads: torch.Tensor
    centres: torch.Tensor
    """Both are [groups, rows], and whole multiples of `scales`."""
    scales: torch.Tensor

    @classmethod
    def fit(cls, scheme: GroupedScheme, matrix: torch.Tensor, importance: torch.Tensor) -> "Grid":
        """For the least error, where each column's counts by its importance."""
        filling = -len(matrix) % GROUP
        groups = torch.cat([matrix, matrix[-1:].expand(filling, -1)]).unflatten(0, (-1, GROUP))
        shares = torch.nn.functional.pad(importance, (0, filling)).view(-1, GROUP, 1)
        shares = shares / shares.sum(1, keepdim=True)
        step = max(1, _VALUES_AT_ONCE // groups[0].numel()) if matrix.is_cpu else len(groups)
        pieces = [
            _best_fit(*each, scheme.top_level) for each in zip(groups.split(step), shares.split(step), strict=True)
        ]
        spreads, centres = (torch.cat(each) for each in zip(*pieces, strict=True))
        scales = (torch.maximum(spreads, centres.abs()).amax(0) / LARGEST_STORED).clamp_min(torch.finfo().tiny)
        return cls(scheme, (spreads / scales).round().clamp_min(1), (centres / scales).round(), scales)

    def steps_and_lows(self, groups: int | slice = slice(None)) -> tuple[torch.Tensor, torch.Tensor]:
        """The distance between two levels, and the value of the lowest."""
        spreads, centres = self.spreads[groups], self.centres[groups]
        return spreads * self.scales * (2 / self.scheme.top_level), (centres - spreads) * self.scales

    def parts(self, levels: torch.Tensor) -> list[NDArray[Any]]:
        """An array for each of the scheme's parts."""
        filled = torch.nn.functional.pad(levels.T, (0, -len(levels) % GROUP)).to("cpu", torch.uint8).contiguous()
        groups = torch.stack([self.spreads.T, self.centres.T], dim=-1).to("cpu", torch.int8)
        return [*self.scheme.split(filled.numpy(), len(levels)), groups.numpy(), self.scales.cpu().numpy()]


def _best_fit(groups: torch.Tensor, shares: torch.Tensor, top: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The spread and the centre of each of [groups, GROUP, rows]."""
    least, most = groups.amin(1, keepdim=True), groups.amax(1, keepdim=True)
    middle, reach = (most + least) / 2, (most - least) / 2
    # From -1 to 1, so that no square leaves float32's range.
    values = (groups - middle) / reach.clamp_min(torch.finfo().tiny)
    mean = (values * shares).sum(1, keepdim=True)
    fits = []
    for start in _STARTS:
        step, low = torch.full_like(mean, 2 * start / top), torch.full_like(mean, -start)
        for _ in range(_REFITS):
            levels = ((values - low) / step).round_().clamp_(0, top)
            usual = (levels * shares).sum(1, keepdim=True)
            weighted = levels.sub_(usual) * shares
            variance = (weighted * levels).sum(1, keepdim=True)
            step = torch.where(variance > 1e-3, (weighted * values).sum(1, keepdim=True) / variance, step)
            low = mean - step * usual
        error = ((values - low) / step).round_().clamp_(0, top).mul_(step).add_(low).sub_(values)
        fits.append(torch.stack([error.square_().mul_(shares).sum(1, keepdim=True), step, low]))
    tried = torch.stack(fits)
    _, step, low = tried.take_along_dim(tried[:, :1].argmin(0, keepdim=True), 0)[0]
    spread = step * (top / 2)
    return (spread * reach)[:, 0], (middle + (low + spread) * reach)[:, 0]
