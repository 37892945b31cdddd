"""A base with an adapter folded in."""

import math
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..formats.schemes.registry import SCHEMES
from ..formats.tensor import Floats, Tensor
from ..formats.update import Update
from ..formats.web_weights import Contents
from ..formats.weight_deltas import WeightDeltas, with_token_rows
from ..support.config import Config, json_bytes
from .base import Base
from .checkpoint import CONFIG

_FINEST = max(SCHEMES.values(), key=lambda scheme: scheme.bytes_per_weight)


def merged(
    base: Base, layers: Collection[str], plain_update: Callable[[str], Update], deltas: WeightDeltas, strength: float
) -> Contents:
    contents, tied = base.contents(), base.architecture.tied
    apart = any(deltas.rows.get(head) is not deltas.rows.get(embedding) for head, embedding in tied.items())
    if apart or {*tied, *tied.values()} & set(layers):
        contents = _untied(contents, tied)
    if deltas.vocabulary and strength:
        contents = _with_vocabulary(contents, deltas.vocabulary)
    # A layer is read a slab at a time, and its update is worked out once for all of them.
    update_of = lru_cache(maxsize=1)(lambda layer: plain_update(layer).weighted(strength))
    tensors = {}
    for name, tensor in contents.tensors.items():
        if name in tensors:
            continue
        tensors[name], layer = tensor, base.architecture.layer_name(name)
        if name in contents.schemes and layer in layers:
            tensors[name] = _folded(tensor, layer, update_of)
            if (delta := update_of(layer).bias) is not None:
                bias = name.removesuffix("weight") + "bias"
                tensors[bias] = _with_delta(bias, contents.tensors, delta)
        if name in contents.schemes and layer in deltas.rows:
            tensors[name] = with_token_rows(tensors[name], [(deltas.rows[layer], strength)])
        if change := deltas.floats.get(base.architecture.tensor_name(name)):
            tensors[name] = _with_delta(name, tensors, change.read() * np.float32(strength))
    # What was calibrated for the base's matrices does not hold for these.
    contents = replace(contents, tensors=tensors, rounded={}, about=contents.about | {"calibration": None})
    return _in_finest_scheme(contents) if base.rounded else contents


def merged_bytes(base: Base) -> int:
    """About the size of a merged copy."""
    if not base.rounded:
        return base.packed_bytes
    growth = sum(
        math.prod(base.matrices[name]) * (_FINEST.bytes_per_weight - scheme.bytes_per_weight)
        for name, scheme in base.schemes.items()
    )
    return base.packed_bytes + int(growth)


def _in_finest_scheme(contents: Contents) -> Contents:
    """A packed weight lies on one of its scheme's levels. In that scheme, it would round back from most updates."""
    about = contents.about | {"quant": _FINEST.name, "error": None, "against_packed_base": True}
    return replace(contents, schemes=dict.fromkeys(contents.schemes, _FINEST), about=about)


def _untied(contents: Contents, tied: Mapping[str, str]) -> Contents:
    """An adapter changes the lookup and the head apart, even where they share a matrix."""
    about = deepcopy(contents.about)
    about["model"]["tied"] = False
    config = Config.parse(contents.assets[CONFIG], CONFIG).data | {"tie_word_embeddings": False}
    copies = {f"{copy}.weight": f"{original}.weight" for copy, original in tied.items()}
    return replace(
        contents,
        tensors=contents.tensors | {copy: contents.tensors[original] for copy, original in copies.items()},
        schemes={**contents.schemes, **{copy: contents.schemes[original] for copy, original in copies.items()}},
        assets=contents.assets | {CONFIG: json_bytes(config)},
        about=about,
    )


def _with_vocabulary(contents: Contents, size: int) -> Contents:
    def resized(config: dict[str, Any]) -> dict[str, Any]:
        """A multimodal model's config holds that of its text model."""
        if inner := config.get("text_config"):
            return config | {"text_config": resized(inner)}
        return config | dict.fromkeys(("vocab_size", *config.keys() & {"vocab_size_per_layer_input"}), size)

    about = contents.about | {"model": contents.about["model"] | {"vocabulary": size}}
    config = resized(Config.parse(contents.assets[CONFIG], CONFIG).data)
    return replace(contents, assets=contents.assets | {CONFIG: json_bytes(config)}, about=about)


def _folded(weight: Tensor, layer: str, update_of: Callable[[str], Update]) -> Tensor:
    def load(start: int, stop: int) -> Floats:
        rows = weight.rows(start, stop)
        return rows + update_of(layer).difference(rows, start)

    return replace(weight, dtype="F32", load=load)


def _with_delta(name: str, tensors: Mapping[str, Tensor], delta: Floats) -> Tensor:
    values = delta + (tensors[name].read() if name in tensors else np.float32(0))
    return Tensor.of(values, name, "the merged base")
