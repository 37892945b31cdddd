"""PiSSA and OLoRA move a part of each weight into the first factors. The plain update is `B @ A` less that part.

Both parts are projections of the weight, so they do not depend on the signs that an SVD or a QR gives its vectors.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..formats.fullrank import DenseDelta
from ..formats.lowrank import Factors, cross
from ..formats.tensor import Floats, Tensor
from ..support.errors import InputError
from ..support.progress import log
from .base_weights import BaseWeights
from .layer import Layer
from .modules import is_embedding
from .peft_options import CONVERSION, MERGING

# PEFT decomposes in float32, which cannot tell directions apart below this share of the largest.
_INDISTINCT = 1e-6
# Training leaves the factors far nearer than this to where they began, as a cosine.
_MIN_LIKENESS = 0.1


def with_moved_parts(layers: Mapping[str, Layer], base: BaseWeights, label: str) -> dict[str, Layer]:
    """Tells each layer what its initialisation took out of the base."""
    modules: dict[str, list[str]] = {}
    for name, layer in layers.items():
        # PEFT starts an embedding's factors in the usual way.
        if layer.initialisation and not is_embedding(name):
            modules.setdefault(layer.initialisation.module, []).append(name)
    if modules and base.rounded:
        raise InputError(
            f"{label} was initialised from its base's exact weights, and this base is already rounded.\n"
            "Run `webpack-lora pack ADAPTER --base ORIGINAL --out packed`, and use packed/ as the adapter."
        )
    found = {name: replace(layer, initialisation=None) for name, layer in layers.items()}
    warn = cache(partial(_warn_of_base, label))
    for names in modules.values():
        # The parts of a fused layer were decomposed as one matrix.
        weights = [_weight(name, layers[name], base, label) for name in names]
        whole = cache(partial(_moved_part, [layers[name] for name in names], weights, label, warn))
        ends = np.cumsum([weight.shape[0] for weight in weights]).tolist()
        for name, weight, end in zip(names, weights, ends, strict=True):
            found[name] = replace(found[name], moved=partial(_rows_of, whole, slice(end - weight.shape[0], end)))
    return found


def _weight(name: str, layer: Layer, base: BaseWeights, label: str) -> Tensor:
    weight = base.tensor(f"{name}.weight")
    if weight is None or weight.shape != layer.shape:
        raise InputError(
            f"{label} does not fit the base, which has no {list(layer.shape)} weight for {name}.\n"
            "Name the model that it was trained on with --base."
        )
    if name in base.tied:
        raise InputError(
            f"{label} was initialised from {name}, which changed the embedding that is tied to it too.\n{MERGING}"
        )
    return weight


def _rows_of(whole: Callable[[], Factors], rows: slice) -> Factors:
    return replace(whole(), up=whole().up[rows])


def _moved_part(layers: list[Layer], weights: list[Tensor], label: str, warn: Callable[[], None]) -> Factors:
    start, pairs = layers[0].initialisation, [layer.pairs[0].factors() for layer in layers]
    assert start is not None
    weight, trained = np.vstack([each.read() for each in weights]), pairs[0]
    trained = replace(trained, up=np.vstack([pair.up for pair in pairs]))
    rank = min(trained.rank, *weight.shape)
    moved = _principal(weight, rank) if start.method == "pissa" else _leading(weight, rank, trained.weights[0])
    if moved is None:
        raise InputError(
            f"{label}: the base's {start.module} has no single decomposition at rank {rank}, "
            f"so what {start.method} took out of it cannot be found again.\n{CONVERSION}"
        )
    if trained.inner(moved) < _MIN_LIKENESS * trained.norm * moved.norm:
        warn()
    return moved


def _principal(weight: Floats, rank: int) -> Factors | None:
    """PiSSA's: the best approximation of this rank."""
    spectrum = DenseDelta(weight).spectrum
    last, following = np.append(spectrum.values, 0)[rank - 1 : rank + 1]
    return spectrum.cut(rank) if not following or last - following > _INDISTINCT * spectrum.values[0] else None


def _leading(weight: Floats, rank: int, scale: float) -> Factors | None:
    """OLoRA's: the projection onto the first columns, times the scale."""
    basis, triangle = np.linalg.qr(weight[:, :rank].astype(np.float64))
    sizes, up = np.abs(np.diag(triangle)), basis.astype(np.float32)
    if sizes.min() <= _INDISTINCT * sizes.max():
        return None
    return Factors(up, cross(up, weight).astype(np.float32), np.full(rank, scale))


def _warn_of_base(label: str) -> None:
    log.warning(
        "The factors of %s are nothing like the part of the base that they began as. If the base is the residual "
        "model that was saved for training, set init_lora_weights to true in the adapter's config.",
        label,
    )
