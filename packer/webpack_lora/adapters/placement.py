"""Puts each of a trainer's modules on the base's layers that it adapts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..formats.tensor import Indices, Tensor
from ..support.errors import InputError
from .fusion import with_parts_fused
from .layer import Layer
from .modules import Naming, Target
from .names import COPIES


@dataclass(frozen=True)
class TrainedModule:
    name: str
    """As the trainer wrote it."""
    flattened: bool
    """Whether the trainer wrote its dots as underscores."""
    layer: Layer | None
    unused: Mapping[str, Tensor]
    """The tensors that are no part of the layer's update, by role."""
    wrapped_class: str = ""
    """The class of the network that PEFT was given, where its config says."""


@dataclass(frozen=True)
class BaseChange:
    """A tensor that means nothing without the base: a copy of one of its tensors, or a change to one."""

    layer: str
    role: str
    tensor: Tensor

    @property
    def name(self) -> str:
        """That of the base's tensor."""
        if self.role == "parameter":
            return self.layer
        return f"{self.layer}.{'bias' if self.role.endswith('bias') else 'weight'}"


def place(modules: Sequence[TrainedModule], naming: Naming, label: str) -> tuple[dict[str, Layer], list[BaseChange]]:
    """The layers under upstream's names, and the changes that need the base's weights."""
    named, naming = _with_full_names(modules, naming)
    layers: dict[str, Layer] = {}
    changes: list[BaseChange] = []
    for name, module in named:
        for target in naming.targets(name):
            changes += _base_changes(target, module.unused)
            if layer := module.layer:
                rows = _rows(target, layer.shape[0], f"{label}: {name}")
                _add(layers, target.layer, layer if rows is None else layer.with_rows(rows), label)
    return with_parts_fused(layers, naming), changes


def redundant_modules(modules: Sequence[TrainedModule], naming: Naming) -> list[str]:
    """Returns the trainer's names for those that repeat others under an alias, which diffusers leaves out too."""
    named, naming = _with_full_names(modules, naming)
    factored = {name for name, module in named if module.layer}
    return [
        module.name
        for name, module in named
        if re.search(naming.redundant_aliases, name)
        and any(target.layer != name and target.layer in factored for target in naming.targets(name))
    ]


def _with_full_names(
    modules: Sequence[TrainedModule], naming: Naming
) -> tuple[list[tuple[str, TrainedModule]], Naming]:
    """Also returns the naming that suits their shapes."""
    named = [
        (naming.in_whole_model(naming.dotted(module.name, flattened=module.flattened), module.wrapped_class), module)
        for module in modules
    ]
    return named, naming.for_shapes({name: module.layer.shape for name, module in named if module.layer})


def _rows(target: Target, count: int, label: str) -> Indices | None:
    if target.rows is None:
        return None
    share, shares = (0, 2) if target.rows == "swapped" else target.rows
    if count % shares:
        raise InputError(f"{label} has {count} rows, which do not divide into {shares} parts.")
    parts = np.arange(count).reshape(shares, -1)
    rows: Indices = parts[::-1].ravel() if target.rows == "swapped" else parts[share]
    return rows


def _add(layers: dict[str, Layer], name: str, layer: Layer, label: str) -> None:
    if there := layers.get(name):
        if there.shape != layer.shape or there.magnitude or layer.magnitude:
            raise InputError(f"{label} has two updates of {name} that cannot be added.")
        layer = there.joined(layer)
    layers[name] = layer


def _base_changes(target: Target, unused: Mapping[str, Tensor]) -> Iterator[BaseChange]:
    for role, tensor in unused.items():
        if role not in (*COPIES, "diff", "diff_bias", "tokens") or not tensor.shape or not tensor.size:
            raise InputError(
                f"{tensor.file}: {tensor.name} belongs to no update: its factors are missing.\nSave the adapter again."
            )
        rows = _rows(target, tensor.shape[0], f"{tensor.file}: {tensor.name}")
        picked = tensor if rows is None else tensor.picked(rows)
        yield BaseChange(target.layer, role, picked)
