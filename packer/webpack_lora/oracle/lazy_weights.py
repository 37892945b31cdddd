"""Gives upstream's modules their weights as each is called, so that a model need not fit in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from ..formats.tensor import Tensor
from ..formats.update import Strength, first_block
from ..formats.weight_deltas import Adaptation, TokenRows, with_token_rows

Stack = Sequence[tuple[Adaptation, Strength]]

# Weights are kept between calls up to this, so that a small model is read once.
_KEPT_BYTES = 2**30


class LazyWeights:
    def __init__(self, networks: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        """`networks` go by their tensors' prefix. They keep any weights that `tensors` lacks."""
        self.networks, self._tensors = networks, tensors
        self._stack: Stack = ()
        self._kept: dict[str, dict[str, torch.Tensor]] = {}
        self._room = _KEPT_BYTES
        self._modules: list[tuple[str, str, dict[str, Any], Any]] = []
        for prefix, network in networks.items():
            for name, buffer in network.named_buffers():
                if prefix + name in tensors:
                    buffer.copy_(read_whole(tensors[prefix + name]))
            for name, module in network.named_modules():
                # Blanks of the right shape that take no memory, since upstream asks its weights for their device.
                for key, parameter in module._parameters.items():
                    if parameter is not None and parameter.is_meta:
                        module._parameters[key] = torch.zeros(()).expand(parameter.shape)
                if own := dict(module._parameters):
                    self._modules.append((prefix, name, own, module))
                    module.register_forward_pre_hook(partial(self._load, prefix, name, own))
                    module.register_forward_hook(partial(_unload, own))

    @contextmanager
    def adapted(self, stack: Stack) -> Iterator[None]:
        """Merges adapters into the weights, which shares nothing with the runtime's LoRA branch."""
        self._stack = stack
        # Upstream reads some modules' weights, such as a short convolution's, and never calls them.
        changed = {name.rpartition(".")[0] for each, _ in stack for name in each.deltas.floats}
        early = [(prefix, name, own, module) for prefix, name, own, module in self._modules if name in changed]
        try:
            for each in early:
                self._load(*each, ())
            yield
        finally:
            for _, _, own, module in early:
                module._parameters.update(own)
            self._stack, self._kept, self._room = (), {}, _KEPT_BYTES

    @property
    def vocabulary(self) -> int | None:
        """None while it is the base's."""
        sizes = (each.deltas.vocabulary for each, strength in self._stack if np.any(strength))
        return max(filter(None, sizes), default=None)

    def _load(self, prefix: str, name: str, own: dict[str, Any], module: Any, inputs: Any) -> None:
        looks_up = bool(inputs) and isinstance(module, torch.nn.Embedding)
        if looks_up and (table := self._large_table(prefix, name)):
            module._parameters["weight"] = _only_rows(table, inputs[0])
            return
        if (weights := self._kept.get(prefix + name)) is None:
            weights = self._made(prefix, name, own)
            size = sum(each.nbytes for key, each in weights.items() if each is not own[key])
            if size <= self._room:
                self._kept[prefix + name], self._room = weights, self._room - size
        module._parameters.update(weights)

    def _large_table(self, prefix: str, name: str) -> Tensor | None:
        """An embedding under the adapters, if it is too large to keep and its rows can be read one at a time."""
        table = self._tensors.get(f"{prefix}{name}.weight")
        if not table or 4 * table.size <= _KEPT_BYTES:
            return None
        if any(name in each.layers or f"{name}.weight" in each.deltas.floats for each, _ in self._stack):
            return None
        rows = self._token_rows(name)
        return with_token_rows(table, rows) if rows else table

    def _token_rows(self, name: str) -> list[tuple[TokenRows, Strength]]:
        return [(each.deltas.rows[name], strength) for each, strength in self._stack if name in each.deltas.rows]

    def _made(self, prefix: str, name: str, own: dict[str, Any]) -> dict[str, Any]:
        stored = {key: self._tensors.get(prefix + f"{name}.{key}".lstrip(".")) for key in own}
        weights = {key: read_whole(tensor) if tensor else own[key] for key, tensor in stored.items()}
        if stored.get("weight"):
            # A convolution may be packed as a matrix.
            weights["weight"] = weights["weight"].reshape(own["weight"].shape)
        if updates := [each.layers[name].weighted(strength) for each, strength in self._stack if name in each.layers]:
            weight = weights["weight"].detach()
            change = sum(update.difference(weight.flatten(1).numpy()) for update in updates)
            weights["weight"] = weight + torch.from_numpy(change).reshape(weight.shape)
            for delta in (update.bias for update in updates if update.bias is not None):
                weights["bias"] = torch.from_numpy(delta) + (0 if weights["bias"] is None else weights["bias"])
        if rows := self._token_rows(name):
            table = Tensor.of(weights["weight"].detach().numpy(), name, "the oracle")
            weights["weight"] = read_whole(with_token_rows(table, rows))
        for key in own:
            for each, strength in self._stack:
                if moved := each.deltas.floats.get(f"{name}.{key}"):
                    weights[key] = weights[key] + first_block(strength) * read_whole(moved).reshape(weights[key].shape)
        return weights


def _unload(own: dict[str, Any], module: Any, inputs: Any, output: Any) -> None:
    module._parameters.update(own)


def _only_rows(table: Tensor, ids: torch.Tensor) -> torch.Tensor:
    """The other rows are zeros, which take no memory while nothing writes to them."""
    values = np.zeros(table.shape, np.float32)
    for row in set(ids.flatten().tolist()):
        values[row] = table.rows(row, row + 1)
    return torch.from_numpy(values)


def read_whole(tensor: Tensor, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    # NumPy asks for huge pages, which are quicker to fill than PyTorch's ordinary ones.
    values, filled = torch.from_numpy(np.empty(tensor.shape, f"i{dtype.itemsize}")).view(dtype), 0
    for slab in tensor.slabs():
        values[filled : filled + len(slab)] = torch.from_numpy(np.require(slab, requirements=["C", "WRITEABLE"]))
        filled += len(slab)
    return values
