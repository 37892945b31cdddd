"""Compares an adapter's token rows and float tensors with its source's."""

import math
from collections.abc import Iterator

import numpy as np

from ..formats.schemes.registry import SCHEMES
from ..formats.tensor import Tensor
from ..formats.weight_deltas import TokenRows, WeightDeltas, row_squares

# For a source that is computed, and so differs in the last bits.
_SLACK = 1e-5


def delta_faults(packed: WeightDeltas, source: WeightDeltas) -> Iterator[tuple[str, str]]:
    """Each layer or tensor that is off, with a sentence."""
    for name in sorted({*packed.rows, *packed.floats} ^ {*source.rows, *source.floats}):
        yield name, f"Only the {'site' if name in {*packed.rows, *packed.floats} else 'source'} changes {name}."
    for name in sorted(packed.floats.keys() & source.floats.keys()):
        ours, theirs = packed.floats[name].read(), source.floats[name].read()
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-5, atol=1e-7):
            yield name, f"{name} has another change than in the source."
    for layer in sorted(packed.rows.keys() & source.rows.keys()):
        if fault := _rows_fault(packed.rows[layer], source.rows[layer]):
            yield layer, f"{layer} {fault}."


def _rows_fault(packed: TokenRows, source: TokenRows) -> str | None:
    if (packed.base_shape, packed.size) != (source.base_shape, source.size):
        return f"has {packed.size:,} rows, and {source.size:,} in the source"
    if len(extra := np.setdiff1d(packed.ids, source.ids)):
        return f"changes row {extra[0]}, and the source does not"
    shipped, squares = np.isin(source.ids, packed.ids), row_squares(source.changes)
    # The last factor covers the six digits to which a cut is recorded.
    if math.sqrt(squares[~shipped].sum()) > (packed.cut_error or 0) * math.sqrt(squares.sum()) * (1 + 1e-4):
        return f"lacks the source's change of row {source.ids[~shipped][0]}"
    if not _within_rounding(packed.changes, source.changes.gathered(np.flatnonzero(shipped))):
        return "has changed rows that differ from the source's by more than rounding"
    if not _within_rounding(packed.added, source.added):
        return "has added rows that differ from the source's by more than rounding"
    return None


def _within_rounding(packed: Tensor, source: Tensor) -> bool:
    pairs = zip(packed.slabs(), source.slabs(), strict=True)
    return all(SCHEMES["int8"].within_rounding(ours, theirs, _SLACK) for ours, theirs in pairs)
