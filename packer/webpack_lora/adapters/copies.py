"""Compares a saved copy of one of the base's tensors with its original, to find what training changed."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..formats.schemes.groups import GroupedScheme
from ..formats.schemes.registry import SCHEMES
from ..formats.tensor import Floats, Indices, Tensor
from ..support.errors import InputError

# Half a step of bfloat16, relative to a value, and a step of float16's smallest values.
_BFLOAT16_ROUNDING, _SMALLEST_FLOAT16 = 2.0**-8, 2.0**-24


def changed_rows(copy: Tensor, original: Tensor) -> Indices:
    """The rows, among those that both matrices have, that differ by more than rounding to 16 bits explains.

    The types in the files do not settle that: a model is often loaded in bfloat16, and its copies saved in float32.
    """
    shape = (min(copy.shape[0], original.shape[0]), *original.shape[1:])
    changed = []
    for ours, theirs in zip(replace(copy, shape=shape).slabs(), replace(original, shape=shape).slabs(), strict=True):
        # Half a step of a packed base's row.
        step = np.abs(ours).max(axis=-1, keepdims=True) / 253 if original.dtype == "I8" else _SMALLEST_FLOAT16
        differs = (np.abs(ours - theirs) > _BFLOAT16_ROUNDING * np.abs(theirs) + step).any(axis=1)
        changed.append(differs & ~_round_to(ours, theirs) if original.dtype == "U4" else differs)
    return np.flatnonzero(np.concatenate(changed))


def _round_to(rows: Floats, packed: Floats) -> NDArray[np.bool_]:
    """Whether each row packs to just these values. A tolerance as wide as int4's step would hide most training."""
    schemes = (each for each in SCHEMES.values() if isinstance(each, GroupedScheme))
    same = [(each.decode(each.quantise(rows), rows.shape[1]) == packed).all(axis=1) for each in schemes]
    return np.asarray(np.any(same, axis=0))


def is_untrained(copy: Tensor, original: Tensor) -> bool:
    """For a float tensor. Training can move a norm by less than bfloat16's step, so no tolerance would do."""
    ours, theirs = copy.read(), original.read()
    with np.errstate(over="ignore"):
        return any(np.array_equal(ours, each) for each in (theirs, theirs.astype(np.float16), _as_bfloat16(theirs)))


def _as_bfloat16(values: Floats) -> Floats:
    """Rounds to the nearest, and a tie to the even one."""
    bits = np.ascontiguousarray(values).view(np.uint32)
    rounded: Floats = ((bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)).view(np.float32)
    return rounded


def difference(copy: Tensor, original: Tensor) -> Tensor:
    return replace(copy, dtype="F32", load=lambda start, stop: copy.rows(start, stop) - original.rows(start, stop))


def refusal(tensor: Tensor, why: str) -> InputError:
    return InputError(f"{tensor.file}: {tensor.name} {why}.")
