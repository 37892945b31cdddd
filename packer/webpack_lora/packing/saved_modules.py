"""For `unpack`: an adapter's weight deltas as the whole copies that PEFT's modules_to_save loads."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..adapters.base_weights import BaseWeights
from ..formats.rounding import PackedLayer
from ..formats.tensor import Floats, Tensor
from ..formats.weight_deltas import WeightDeltas, with_token_rows
from ..support.errors import InputError


@dataclass
class SavedModules:
    names: set[str] = field(default_factory=set)
    tensors: dict[str, Floats] = field(default_factory=dict)


def saved_modules(deltas: WeightDeltas, layers: Mapping[str, PackedLayer], base: BaseWeights) -> SavedModules:
    """PEFT cannot put a LoRA on a saved module, so any of `layers` that is on one is folded in."""
    saved = SavedModules()

    def original(name: str) -> Tensor:
        if (tensor := base.tensor(name)) is None:
            raise InputError(f"The base has no {name}.\nName the model that the adapter was trained on with --base.")
        return tensor

    for name, delta in deltas.floats.items():
        saved.tensors[name] = original(name).read() + delta.read()
        if name.endswith((".weight", ".bias")):
            saved.names.add(name.rpartition(".")[0])
    for name, rows in deltas.rows.items():
        table, update = original(f"{name}.weight"), layers[name].update if name in layers else None
        if update:
            table = Tensor.of(table.read() + update.difference(table.read()), table.name, table.file)
        saved.tensors[f"{name}.weight"] = with_token_rows(table, [(rows, 1)]).read()
        if update and update.bias is not None:
            saved.tensors[f"{name}.bias"] = original(f"{name}.bias").read() + update.bias
        saved.names.add(name)
    # PEFT wants all of a saved module's tensors.
    for name in (f"{module}.{part}" for module in saved.names for part in ("weight", "bias")):
        if name not in saved.tensors and (tensor := base.tensor(name)):
            saved.tensors[name] = tensor.read()
    return saved


def idle_layer(base: BaseWeights) -> dict[str, PackedLayer]:
    """One that changes nothing, since PEFT loads no LoRA that has no layers."""
    name, (outputs, inputs) = next(item for item in base.linear_layers().items() if ".0." in item[0])
    down, up = np.zeros((1, inputs), np.int8), np.zeros((outputs, 1), np.int8)
    return {name: PackedLayer(down, np.zeros(1, np.float32), up, np.zeros(outputs, np.float32))}
