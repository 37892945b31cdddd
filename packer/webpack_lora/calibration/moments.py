"""The second moments of the inputs of a block's layers."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import torch

from .lockstep import Call
from .matrices import Matrices
from .rounding import Rounder

_COLUMNS_AT_ONCE = 512


def rounders(
    matrices: Matrices,
    layers: Collection[str],
    calls: Mapping[int, Call],
    weights_of: Callable[[int, str], torch.Tensor],
) -> Iterator[tuple[Sequence[str], Rounder]]:
    """One for each set of layers that share their inputs. `weights_of` says how much each token of a pass counts."""
    moments: dict[tuple[str, ...], torch.Tensor] = {}
    counts: dict[tuple[str, ...], torch.Tensor] = {}
    for number, call in calls.items():
        for names, inputs in _inputs(matrices, layers, call):
            weights = torch.stack([weights_of(number, name) for name in names]).sum(0).to(inputs.device)
            rows = inputs.reshape(len(weights), -1) * weights.sqrt()[:, None]
            if names not in moments:
                moments[names], counts[names] = rows.new_zeros(rows.shape[1], rows.shape[1]), rows.new_zeros(2)
            _add_lower_triangle(moments[names], rows)
            counts[names] += torch.stack([weights.sum(), weights.square().sum()])
    matrices.forget()
    for names in list(moments):
        total, squares = counts[names].tolist()
        yield names, Rounder(_mirrored(moments.pop(names)), total**2 / (squares or 1))


def _add_lower_triangle(moments: torch.Tensor, rows: torch.Tensor) -> None:
    """`rows.T @ rows` is symmetric, so the half above the diagonal need not be computed."""
    for start in range(0, len(moments), _COLUMNS_AT_ONCE):
        stop = start + _COLUMNS_AT_ONCE
        moments[start:stop, :stop].addmm_(rows[:, start:stop].T, rows[:, :stop])


def _mirrored(moments: torch.Tensor) -> torch.Tensor:
    for start in range(0, len(moments), _COLUMNS_AT_ONCE):
        stop = start + _COLUMNS_AT_ONCE
        moments[:start, start:stop] = moments[start:stop, :start].T
    return moments


def _inputs(matrices: Matrices, layers: Collection[str], call: Call) -> list[tuple[tuple[str, ...], torch.Tensor]]:
    seen: dict[int, tuple[tuple[str, ...], torch.Tensor]] = {}

    def listen(name: str, given: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
        names, _ = seen.get(id(given), ((), None))
        seen[id(given)] = (*names, name), given
        return output

    with matrices.listening(layers, listen):
        call()
    return list(seen.values())
