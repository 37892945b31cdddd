"""One layer's update to int8 factors, at the rank that the user's limit allows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ..support.errors import InputError
from .lowrank import Factors, Spectrum, distance
from .schemes.int8 import Int8s, dequantise_rows, quantise_rows
from .tensor import Floats
from .update import Update

# An update that is not low-rank, given no limit: the rank that it may have, what is not worth keeping, and what may
# be lost without the user's word.
DEFAULT_CEILING = 128
_NOT_WORTH_KEEPING = 0.002
LARGEST_UNASKED_ERROR = 0.05


@dataclass(frozen=True)
class RankLimit:
    rank: int | None = None
    max_error: float | None = None

    def __post_init__(self) -> None:
        if self.rank is not None and self.rank < 1:
            raise InputError(f"--rank must be at least 1, not {self.rank}.")
        if self.max_error is not None and not 0 < self.max_error < 1:
            raise InputError(f"--max-error must be between 0 and 1, such as 0.05 for 5%, not {self.max_error:g}.")


@dataclass(frozen=True)
class PackedLayer:
    down: Int8s
    down_scales: Floats
    up: Int8s
    up_scales: Floats
    gain: Floats | None = None
    bias: Floats | None = None
    blocks: tuple[int, ...] = ()
    cut_error: float | None = None
    """What a rank cut left out, relative to the source's update. None where there was no cut."""

    @cached_property
    def factors(self) -> Factors:
        up = dequantise_rows(self.up, self.up_scales)
        return Factors(up, self.down.astype(np.float32), self.down_scales.astype(np.float64))

    @property
    def has_effect(self) -> bool:
        has_bias = self.bias is not None and self.bias.any()
        return bool(has_bias or (self.up.any(axis=0) & (self.down_scales != 0)).any())

    @property
    def update(self) -> Update:
        return Update(self.factors, self.gain, self.bias, self.blocks)


@dataclass(frozen=True)
class Loss:
    """Frobenius norms for one layer."""

    update: float
    cut: float
    total: float

    @classmethod
    def sum(cls, losses: Collection["Loss"]) -> "Loss":
        return cls(*(math.hypot(*(getattr(loss, part.name) for loss in losses)) for part in fields(cls)))

    @property
    def error(self) -> float:
        return self.total / self.update if self.update else 0.0


def pack_layer(update: Update, limit: RankLimit) -> tuple[PackedLayer, Loss]:
    source = update.change
    if isinstance(source, Factors):
        most = min(limit.rank or source.rank, source.rank)
    else:
        ceiling = limit.rank or (DEFAULT_CEILING if limit.max_error is None else min(source.shape))
        needless = min(_NOT_WORTH_KEEPING, limit.max_error or 1) * source.norm
        most = min(ceiling, source.spectrum.rank_for(needless))
    if limit.max_error is None:
        return _at_rank(update, most)

    allowed = limit.max_error * source.norm
    rank = min(source.spectrum.rank_for(allowed), most)
    while True:
        layer, loss = _at_rank(update, rank, source.spectrum)
        if loss.total <= allowed or rank == most:
            return layer, loss
        # Rounding took part of the limit, and takes about as much at any rank.
        left = math.sqrt(max(0.0, allowed**2 - (loss.total**2 - loss.cut**2)))
        rank = min(max(rank + 1, source.spectrum.rank_for(left)), most)


def round_layer(update: Update) -> PackedLayer:
    """At its own rank. No matrices are multiplied, so it is quick without BLAS and gives the same bytes everywhere."""
    source = update.change
    assert isinstance(source, Factors)
    source = _level_columns(source) if len(update.blocks) > 1 else _without_cancelling(source)
    return replace(_rounded(source, update), blocks=update.blocks)


def _at_rank(update: Update, rank: int, spectrum: Spectrum | None = None) -> tuple[PackedLayer, Loss]:
    source = update.change
    if isinstance(source, Factors) and rank == source.rank:
        layer = round_layer(update)
        return layer, Loss(source.norm, 0.0, distance(source, layer.factors))
    spectrum = spectrum or (source.spectrum_to(rank) if isinstance(source, Factors) else source.spectrum)
    kept, whole, lost = spectrum.cut(rank), spectrum.lost(0), spectrum.lost(rank)
    layer = replace(_rounded(kept, update), cut_error=lost / whole if whole else 0.0)
    return layer, Loss(whole, lost, math.hypot(lost, _rounding_error(kept, layer)))


def _rounding_error(kept: Factors, layer: PackedLayer) -> float:
    """To first order, in which it is orthogonal to what the cut left out. `kept` has orthonormal factors."""
    down_steps = np.divide(layer.down_scales, kept.weights, out=np.zeros(kept.rank), where=kept.weights > 0)
    up = dequantise_rows(layer.up, layer.up_scales) - kept.up
    down = dequantise_rows(layer.down, down_steps.astype(np.float32)) - kept.down
    apart = (np.einsum("ij,ij->j", up, up) + np.einsum("ij,ij->i", down, down)) @ kept.weights**2
    together = kept.weights @ ((kept.up.T @ up) * (down @ kept.down.T)) @ kept.weights
    return math.sqrt(max(0.0, apart + 2 * together))


def _rounded(factors: Factors, update: Update) -> PackedLayer:
    (down, down_scales), (up, up_scales) = quantise_rows(factors.down), quantise_rows(factors.up)
    with np.errstate(over="ignore"):
        folded = (down_scales * factors.weights).astype(np.float32)
    if not np.isfinite(folded).all():
        raise OverflowError
    return PackedLayer(down, folded, up, up_scales, update.gain, update.bias)


def _without_cancelling(factors: Factors) -> Factors:
    """PEFT converts PiSSA and its kin to `B @ A - B0 @ A0`, side by side. Rounding errs by a share of each term, which
    can be more than their whole difference. `(B - B0) @ A + B0 @ (A - A0)` is the same update in two small terms.
    """
    if factors.rank % 2 or np.ptp(factors.weights):
        return factors
    (up, minus_first_up), (down, first_down) = np.hsplit(factors.up, 2), np.vsplit(factors.down, 2)
    up_change, down_change = up + minus_first_up, first_down - down

    def is_small(change: Floats, whole: Floats) -> bool:
        return bool(4 * np.square(change, dtype=np.float64).sum() < np.square(whole, dtype=np.float64).sum())

    if not (is_small(up_change, up) and is_small(down_change, down)):
        return factors
    apart = Factors(np.hstack([up_change, minus_first_up]), np.vstack([down, down_change]), factors.weights)
    return _level_columns(apart)


def _level_columns(factors: Factors) -> Factors:
    """Pairs share B's row scales, so a weak one would be rounded in steps that suit a strong one."""
    sizes = np.sqrt(np.square(factors.up, dtype=np.float64, order="C").sum(axis=0))
    return Factors(
        (factors.up / np.where(sizes > 0, sizes, 1)).astype(np.float32), factors.down, factors.weights * sizes
    )
