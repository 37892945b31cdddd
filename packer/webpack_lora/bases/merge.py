"""A base with an adapter folded in, before either is rounded."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..formats.tensor import Floats, Tensor
from ..formats.update import Update
from ..formats.web_weights import Contents
from ..support.config import Config, json_bytes
from .base import Base
from .checkpoint import CONFIG


def merged(base: Base, layers: Collection[str], update_of: Callable[[str], Update]) -> Contents:
    contents, tied = base.contents(), base.architecture.tied
    if {*tied, *tied.values()} & set(layers):
        contents = _untied(contents, tied)
    # A layer is read a slab at a time, and its update is worked out once for all of them.
    update_of = lru_cache(maxsize=1)(update_of)
    tensors = {}
    for name, tensor in contents.tensors.items():
        if name in tensors:
            continue
        tensors[name] = tensor
        if name in contents.schemes and (layer := base.architecture.layer_name(name)) in layers:
            tensors[name] = _folded(tensor, layer, update_of)
            if (shift := update_of(layer).bias) is not None:
                bias = name.removesuffix("weight") + "bias"
                tensors[bias] = _shifted(bias, contents.tensors, shift)
    return replace(contents, tensors=tensors)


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


def _folded(weight: Tensor, layer: str, update_of: Callable[[str], Update]) -> Tensor:
    def load(start: int, stop: int) -> Floats:
        rows = weight.rows(start, stop)
        return rows + update_of(layer).difference(rows, start)

    return replace(weight, dtype="F32", load=load)


def _shifted(name: str, tensors: Mapping[str, Tensor], shift: Floats) -> Tensor:
    values = shift + (tensors[name].read() if name in tensors else np.float32(0))
    return Tensor(name, "the merged base", values.shape, "F32", lambda start, stop: values[start:stop])
