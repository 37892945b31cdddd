"""An adapter, whoever trained it, and what it needs of its base."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..formats.fullrank import DenseDelta
from ..formats.tensor import Tensor
from ..formats.weight_deltas import TokenRows, WeightDeltas
from ..support.config import Config
from ..support.errors import InputError, a_few
from .base_weights import BaseWeights
from .copies import changed_rows, difference, is_untrained, refusal
from .fusion import with_whole_columns
from .initialisations import with_moved_parts
from .layer import Layer, deinterleaved_rows
from .modules import Naming, token_layers
from .names import COPIES
from .placement import BaseChange, TrainedModule, place
from .vocabulary import token_rows, trained_tables

_TABLE_ROLES = ("weight", "original_weight", "tokens")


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
    deltas: WeightDeltas = field(default_factory=WeightDeltas)
    """It has these only once it is `on` its base."""

    def renamed(self, naming: Naming) -> "Adapter":
        layers, changes = place(self.modules, naming, self.label)
        # Upstream cannot load an adapter under names that its model lacks.
        foreign = any(name not in naming.base_layers for name in self.layers.keys() - layers.keys())
        foreign |= {each.name for each in changes} != {each.name for each in self.base_changes}
        return replace(self, layers=layers, base_changes=changes, native_to=None if foreign else self.native_to)

    @property
    def needs_base(self) -> str | None:
        """Why it cannot be packed without its base, if it cannot."""
        if dora := [name for name, layer in self.layers.items() if layer.magnitude and not layer.weight]:
            return f"it is a DoRA, which rescales the base's weights ({a_few(dora, 1)})"
        if start := next((layer.initialisation for layer in self.layers.values() if layer.initialisation), None):
            return f"its initialisation, {start.method}, moved a part of the base's weights into its factors"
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
                layers[name] = layer.with_rows(deinterleaved_rows(layer.shape[0], head))
        layers = with_moved_parts(layers, base, self.label)
        tokens = token_layers(base.linear_layers())
        of_tokens = [each for each in self.base_changes if each.layer in tokens and each.role in _TABLE_ROLES]
        tables = trained_tables(base, of_tokens, self.config or Config({}, self.label)) if of_tokens else {}
        for name, layer in layers.items():
            if layer.magnitude:
                weight = tables.get(name) or base.tensor(f"{name}.weight")
                layers[name] = replace(layer, weight=self._fitting(weight, name, layer.shape))
        layers = with_whole_columns(layers)
        rows = self._take_rows(base, tables, layers)
        others = [each for each in self.base_changes if each.layer not in tokens or each.role not in _TABLE_ROLES]
        floats = _take_changes(base, others, layers)
        deltas = WeightDeltas(rows, floats)
        return replace(self, layers=layers, base_changes=[], interleaved=False, deltas=deltas)

    def _take_rows(
        self, base: BaseWeights, tables: dict[str, Tensor], layers: dict[str, Layer]
    ) -> dict[str, TokenRows]:
        """A LoRA on one of the tables is left in `layers` with the base's rows only."""
        found: dict[str, TokenRows] = {}
        for name, table in tables.items():
            original, layer = base.tensor(f"{name}.weight"), layers.get(name)
            assert original is not None
            if layer:
                self._fitting(table, name, layer.shape)
                layers[name] = replace(layer, shape=(original.shape[0], layer.shape[1]))
            if rows := token_rows(table, original, layer.update() if layer else None):
                found[name] = next((each for each in found.values() if each.same_as(rows)), rows)
        return found

    def _fitting(self, weight: Tensor | None, layer: str, shape: tuple[int, int]) -> Tensor:
        if weight is None or (weight.shape[0], weight.size // weight.shape[0]) != shape:
            raise InputError(
                f"{self.label} does not fit the base, which has no {list(shape)} weight for {layer}.\n"
                "Name the model that it was trained on with --base."
            )
        return replace(weight, shape=shape)


def _is_rotated(layer: str) -> bool:
    return re.search(r"\.self_attn\.[qk]_proj$", layer) is not None


def _take_changes(base: BaseWeights, changes: Sequence[BaseChange], layers: dict[str, Layer]) -> dict[str, Tensor]:
    """Adds the changes of linear layers to `layers`, and returns the deltas of float tensors."""
    floats: dict[str, Tensor] = {}
    matrices, roles = base.linear_layers(), {(each.layer, each.role) for each in changes}
    for each in changes:
        # While an adapter is on, PEFT uses the trained copy of a module and not its original.
        if each.role.startswith("original_") and (each.layer, each.role.removeprefix("original_")) in roles:
            continue
        shape = matrices.get(each.layer)
        if (change := _change(base, each, shape)) is None:
            continue
        if shape is None:
            if each.name in floats:
                raise refusal(each.tensor, f"changes {each.name}, and so does {floats[each.name].name}")
            floats[each.name] = change
            continue
        there, layer = layers.get(each.layer), _as_layer(change, (shape[0], shape[1]))
        if there and layer.products and (there.magnitude or there.moved):
            raise refusal(each.tensor, "replaces the weight of a DoRA, PiSSA or OLoRA layer, which is not implemented")
        layers[each.layer] = there.joined(layer) if there else layer
    return floats


def _change(base: BaseWeights, change: BaseChange, matrix: tuple[int, ...] | None) -> Tensor | None:
    """What is added to the base's tensor. None for a copy that training left as it was."""
    tensor, original = change.tensor, base.tensor(change.name)
    if change.role == "tokens":
        raise refusal(tensor, "holds trainable tokens, and the base has no such embedding or head")
    if matrix and change.role == "diff_bias" and tensor.shape == matrix[:1]:
        return tensor
    if matrix and len(tensor.shape) > 2:
        # A convolution that is packed as a matrix.
        tensor = replace(tensor, shape=(tensor.shape[0], tensor.size // tensor.shape[0]))
    if len(tensor.shape) == 2 and base.is_transposed(change.layer):
        tensor = tensor.derived(tensor.shape[::-1], np.transpose)
    if original is None or original.shape != tensor.shape:
        theirs = f"whose own is {list(original.shape)}" if original else "which runs no such tensor"
        raise refusal(tensor, f"is {list(change.tensor.shape)}, and fits nothing in the base, {theirs}")
    if change.role not in COPIES:
        return tensor
    changed = len(changed_rows(tensor, original)) if tensor.shape == matrix else not is_untrained(tensor, original)
    return difference(tensor, original) if changed else None


def _as_layer(change: Tensor, shape: tuple[int, int]) -> Layer:
    if len(change.shape) == 1:
        return Layer(shape, biases=(change.read,))
    return Layer(shape, products=(lambda: DenseDelta(change.read()),))
