"""Layers that a trainer keeps apart and the base fuses, or the other way round."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..formats.tensor import Floats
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
    first, rows = pairs[0], sum(pair.up.shape[0] for pair in pairs)
    if not all(pair.scale == first.scale and pair.down.equals(first.down) for pair in pairs[1:]):
        return _block_diagonal(pairs)
    up = first.up.derived((rows, first.rank), lambda _: np.vstack([pair.up.read() for pair in pairs]))
    return Layer((rows, first.down.shape[1]), (replace(first, up=up),))


def _block_diagonal(pairs: Sequence[Pair]) -> Layer:
    rows, ranks = np.cumsum([(0, 0), *(pair.up.shape for pair in pairs)], axis=0).T.tolist()
    shape = (rows[-1], pairs[0].down.shape[1])

    def ups() -> Floats:
        whole = np.zeros((rows[-1], ranks[-1]), np.float32)
        for i, pair in enumerate(pairs):
            whole[rows[i] : rows[i + 1], ranks[i] : ranks[i + 1]] = pair.up.read() * np.float32(pair.scale)
        return whole

    down = pairs[0].down.derived((ranks[-1], shape[1]), lambda _: np.vstack([pair.down.read() for pair in pairs]))
    return Layer(shape, (Pair(down, pairs[0].up.derived((rows[-1], ranks[-1]), lambda _: ups()), 1.0),))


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
