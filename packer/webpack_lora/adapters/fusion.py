"""Layers that a trainer keeps apart and the base fuses, or the other way round."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate

import numpy as np

from ..formats.tensor import Floats, Tensor
from .layer import Layer, Pair
from .modules import Naming


def with_parts_fused(layers: Mapping[str, Layer], naming: Naming) -> dict[str, Layer]:
    """Only a whole set of plain pairs is fused, since nothing else tells where each part's rows begin."""
    found = dict(layers)
    for fused, endings in naming.fused_layers.items():
        for block in [name.removesuffix(endings[0]) for name in layers if name.endswith(endings[0])]:
            parts = [layers.get(block + ending) for ending in endings]
            pairs = [part.pairs[0] for part in parts if part and part == Layer(part.shape, part.pairs[:1])]
            fit = len(pairs) == len(endings) and len({pair.down.shape[1] for pair in pairs}) == 1
            if fit and block + fused not in layers:
                for ending in endings:
                    del found[block + ending]
                found[block + fused] = _joined(pairs)
    return found


def _joined(pairs: Sequence[Pair]) -> Layer:
    """Parts that a converter cut from one pair all have its A, and get its rank back."""
    first = pairs[0]
    if all(pair.scale == first.scale and pair.down.equals(first.down) for pair in pairs[1:]):
        whole = replace(first, up=_stacked([pair.up for pair in pairs]))
    else:
        whole = _block_diagonal(pairs)
    return Layer((whole.up.shape[0], whole.down.shape[1]), (whole,))


def _block_diagonal(pairs: Sequence[Pair]) -> Pair:
    *starts, rank = accumulate((pair.rank for pair in pairs), initial=0)

    def widened(pair: Pair, start: int) -> Tensor:
        padding = ((0, 0), (start, rank - start - pair.rank))
        return pair.up.derived((pair.up.shape[0], rank), lambda up: np.pad(up * np.float32(pair.scale), padding))

    return Pair(_stacked([pair.down for pair in pairs]), _stacked(list(map(widened, pairs, starts))), 1.0)


def _stacked(matrices: Sequence[Tensor]) -> Tensor:
    first, *rest = matrices
    shape = (sum(each.shape[0] for each in matrices), first.shape[1])
    return first.derived(shape, lambda values: np.vstack([values, *(each.read() for each in rest)]))


def with_whole_columns(layers: Mapping[str, Layer]) -> dict[str, Layer]:
    """A DoRA that normalises the columns of a fused layer does so across all of its parts."""
    sharing: defaultdict[str, list[str]] = defaultdict(list)
    for name, layer in layers.items():
        if layer.magnitude and len(layer.magnitude.shape) == 2:
            sharing[layer.magnitude.name].append(name)
    found = dict(layers)
    for names in sharing.values():
        if len(names) > 1:
            norms: Callable[[], Floats] = cache(partial(_column_norms, [layers[name] for name in names]))
            found |= {name: replace(layers[name], fused_norms=norms) for name in names}
    return found


def _column_norms(parts: Sequence[Layer]) -> Floats:
    norms: Floats = np.hypot.reduce([part.column_norms() for part in parts])
    return norms
