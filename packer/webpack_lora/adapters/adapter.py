"""An adapter, whoever trained it, and what it needs of its base."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ..formats.fullrank import Full
from ..formats.tensor import Floats, Tensor
from ..support.config import Config
from ..support.errors import InputError, a_few
from .layer import Layer
from .modules import Naming
from .placement import BaseChange, TrainedModule, place

# How far a copy may be from its original, relative to a value, where either was rounded to this type.
_PRECISION = {"BF16": 2.0**-8, "F16": 2.0**-10}


class BaseWeights(Protocol):
    @property
    def interleaved_head(self) -> int | None:
        """The head size, if q and k must be taken out of llama.cpp's order to fit this base."""

    def tensor(self, name: str) -> Tensor | None:
        """By its name in diffusers or transformers, with a matrix as [out, in]."""


@dataclass(frozen=True)
class Adapter:
    label: str
    container: str
    dialect: str
    layers: dict[str, Layer]
    """By the module's name in diffusers or transformers."""
    scale_origins: list[str]
    scales: list[float]
    recorded_base: str | None
    config: Config | None
    """The LoRA settings that were saved with it."""
    native_to: str | None
    """PEFT or diffusers, where it is exactly as that library saves it."""
    base_changes: list[BaseChange] = field(default_factory=list)
    interleaved: bool = False
    """Whether the rows of q and k are still in llama.cpp's order."""
    metadata: dict[str, str] = field(default_factory=dict)
    modules: Sequence[TrainedModule] = ()
    """What `layers` and `base_changes` were made from."""

    def renamed(self, naming: Naming) -> "Adapter":
        layers, changes = place(self.modules, naming, self.label)
        # Upstream cannot load an adapter under names that its model lacks.
        foreign = any(name not in naming.base_layers for name in self.layers.keys() - layers.keys())
        return replace(self, layers=layers, base_changes=changes, native_to=None if foreign else self.native_to)

    @property
    def needs_base(self) -> str | None:
        """Why it cannot be packed without its base, if it cannot."""
        if dora := [name for name, layer in self.layers.items() if layer.magnitude and not layer.weight]:
            return f"it is a DoRA, which rescales the base's weights ({a_few(dora, 1)})"
        if self.base_changes:
            names = a_few(each.tensor.name for each in self.base_changes)
            return f"it holds tensors that replace or shift the base's: {names}"
        if self.interleaved and any(map(_is_rotated, self.layers)):
            return "llama.cpp reorders the rows within each head, and the file does not give their size"
        return None

    def on(self, base: BaseWeights) -> "Adapter":
        """The same update, with nothing left that needs the base."""
        layers = dict(self.layers)
        for name, layer in self.layers.items():
            if self.interleaved and _is_rotated(name) and (head := base.interleaved_head):
                layers[name] = layer.with_rows(
                    np.arange(layer.shape[0]).reshape(-1, head // 2, 2).swapaxes(1, 2).ravel()
                )
            if layer.magnitude:
                layers[name] = replace(layer, weight=self._original(base, name, layer.shape))
        for each in self.base_changes:
            if change := self._change(base, each):
                there = layers.get(each.layer)
                if there and there.magnitude and change.products:
                    raise _refusal(each.tensor, "replaces the weight of a DoRA layer, which is not implemented")
                layers[each.layer] = there.joined(change) if there else change
        return replace(self, layers=layers, base_changes=[], interleaved=False)

    def _change(self, base: BaseWeights, change: BaseChange) -> Layer | None:
        """None for a copy that training left as it was."""
        tensor = change.tensor
        original = base.tensor(f"{change.layer}.{change.kind}") if change.replaces else None
        if change.replaces and (original is None or original.shape != tensor.shape):
            theirs = f"whose own is {list(original.shape)}" if original else "which runs no such tensor"
            raise _refusal(tensor, f"is {list(tensor.shape)}, and cannot replace anything in the base, {theirs}")
        if original and _same(tensor, original):
            return None
        matrix = base.tensor(f"{change.layer}.weight")
        if matrix is None or len(matrix.shape) != 2 or (change.kind == "bias" and tensor.shape != matrix.shape[:1]):
            raise _refusal(tensor, "changes something other than a linear layer, which cannot be represented")

        def difference() -> Floats:
            return tensor.read() - original.read() if original else tensor.read()

        shape = (matrix.shape[0], matrix.shape[1])
        if change.kind == "bias":
            return Layer(shape, biases=(difference,))
        return Layer(shape, products=(lambda: Full(difference()),))

    def _original(self, base: BaseWeights, layer: str, shape: tuple[int, int]) -> Tensor:
        tensor = base.tensor(f"{layer}.weight")
        if tensor is None or (tensor.shape[0], tensor.size // tensor.shape[0]) != shape:
            raise InputError(
                f"{self.label} does not fit the base, which has no {list(shape)} weight for {layer}.\n"
                "Name the model that it was trained on with --base."
            )
        return replace(tensor, shape=shape)


def _is_rotated(layer: str) -> bool:
    return re.search(r"\.self_attn\.[qk]_proj$", layer) is not None


def _same(copy: Tensor, original: Tensor) -> bool:
    precision = max(_PRECISION.get(tensor.dtype, 0.0) for tensor in (copy, original))
    for ours, theirs in zip(copy.slabs(), original.slabs(), strict=True):
        # Half a step of a packed base's row, or of float16's smallest values.
        step = np.abs(ours).max(axis=-1, keepdims=True) / 253 if original.dtype == "I8" else 2.0**-24 * bool(precision)
        if (np.abs(ours - theirs) > precision * np.abs(theirs) + step).any():
            return False
    return True


def _refusal(tensor: Tensor, why: str) -> InputError:
    return InputError(f"{tensor.file}: {tensor.name} {why}.")
