"""Gives upstream's networks their matrices as each is used, so that a model need not fit in memory."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from ..formats.tensor import Tensor
from ..oracle.lazy_weights import read_whole

Listener = Callable[[str, torch.Tensor, torch.Tensor], torch.Tensor]
"""Is given a matrix's name, its input and its output, and returns the output to go on with."""

# So that a small model, or one block of a large one, is read once.
_KEPT_BYTES = 2**30
# Little else is in memory while a model writes or paints, and it goes through all of its weights many times.
_KEPT_AT_FIRST_BYTES = 4 * 2**30
# A smaller model takes minutes in any case.
_LEAST_WEIGHTS_FOR_BFLOAT16 = 2**28


def product_dtype(weights: int, device: torch.device) -> torch.dtype:
    """What a model of this size multiplies in. A processor that has bfloat16 is several times as fast in it."""
    # Older releases of PyTorch cannot be asked.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    is_faster = device.type == "cpu" and capabilities.get("avx512_bf16")
    return torch.bfloat16 if is_faster and weights >= _LEAST_WEIGHTS_FOR_BFLOAT16 else torch.float32


class Matrices:
    def __init__(
        self,
        networks: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
        stored_names: Mapping[str, str],
        device: torch.device,
    ) -> None:
        """`stored_names` has each matrix's name, and gives a tied head that of its embedding."""
        self._networks, self._tensors, self._stored_names, self._device = networks, dict(tensors), stored_names, device
        self._dtype = product_dtype(sum(tensors[name].size for name in set(stored_names.values())), device)
        self.linear: list[str] = []
        """The names of those that belong to linear layers."""
        self._listeners: dict[str, Listener] = {}
        self._kept: dict[str, torch.Tensor] = {}
        self._room = torch.cuda.mem_get_info()[0] // 2 if device.type == "cuda" else _KEPT_AT_FIRST_BYTES
        for prefix, network in networks.items():
            for path, module in network.named_modules():
                self._fill(f"{prefix}{path}." if path else prefix, module)

    def module(self, path: str) -> Any:
        prefix = next(each for each in self._networks if path.startswith(each))
        return self._networks[prefix].get_submodule(path.removeprefix(prefix))

    def replace(self, name: str, tensor: Tensor) -> None:
        self._tensors[name] = tensor
        self.forget()

    def forget(self) -> None:
        self._kept, self._room = {}, _KEPT_BYTES

    @contextmanager
    def listening(self, names: Collection[str], listener: Listener) -> Iterator[None]:
        self._listeners = dict.fromkeys(names, listener)
        try:
            yield
        finally:
            self._listeners = {}

    def _fill(self, path: str, module: Any) -> None:
        for held in (module._parameters, module._buffers):
            for key, own in ((key, own) for key, own in held.items() if own is not None):
                if path + key in self._tensors and path + key not in self._stored_names:
                    held[key] = read_whole(self._tensors[path + key]).reshape(own.shape).to(self._device)
                elif own.is_meta:
                    # A blank that takes no memory, since upstream asks its weights for their device.
                    held[key] = torch.zeros((), device=self._device).expand(own.shape)
                else:
                    held[key] = own.to(self._device)
        if (name := f"{path}weight") in self._stored_names:
            # Not a hook, which would be left out when a layer that is a block of its own runs again.
            module.forward = partial(self._forward, name, module, module.forward)
            self.linear += [name] if isinstance(module, torch.nn.Linear) else []

    def _forward(self, name: str, module: Any, forward: Callable[[torch.Tensor], Any], given: torch.Tensor) -> Any:
        stored, blank = self._stored_names[name], module.weight
        tensor = self._tensors[stored]
        fits = stored in self._kept or tensor.size * self._dtype.itemsize <= self._room
        if isinstance(module, torch.nn.Embedding) and not fits:
            ids, given = given.unique(return_inverse=True)
            rows = np.concatenate([tensor.rows(row, row + 1) for row in ids.tolist()])
            weight, module.padding_idx = torch.from_numpy(rows).to(self._device), None
        else:
            weight = self._whole(stored).reshape(blank.shape)
        module._parameters["weight"] = weight
        try:
            # Only the product is rounded. All that lies between the layers stays in float32.
            with torch.autocast("cpu", torch.bfloat16, enabled=self._dtype == torch.bfloat16):
                output = forward(given).float()
        finally:
            module._parameters["weight"] = blank
        return self._listeners[name](name, given, output) if name in self._listeners else output

    def _whole(self, name: str) -> torch.Tensor:
        if (values := self._kept.get(name)) is None:
            values = read_whole(self._tensors[name], self._dtype).to(self._device)
            if values.nbytes <= self._room:
                self._kept[name], self._room = values, self._room - values.nbytes
        return values
