"""The weights of a model that we cannot run, for packing an adapter that needs them."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ..adapters.containers.dtypes import require_float
from ..formats.tensor import Tensor
from ..support.config import Config
from ..support.errors import InputError
from ..support.files import Files
from .checkpoint import CONFIG
from .component import Component


class ForeignWeights:
    def __init__(self, files: Files, *, transposed: bool) -> None:
        """`transposed` is PEFT's fan_in_fan_out: GPT-2 stores the matrices within its blocks as [in, out]."""
        network = next((files.sub(name) for name in ("transformer", "unet") if name in files.folders()), files)
        self._part, self._transposed = Component("", network, Config.read(network, CONFIG)), transposed

    @property
    def interleaved_head(self) -> int:
        config = self._part.config
        return config.integer("head_dim", config.integer("hidden_size") // config.integer("num_attention_heads"))

    def layer_names(self) -> list[str]:
        """Empty where its weights are absent or not downloaded, since most adapters can be packed without them."""
        with suppress(InputError):
            return [
                name.removesuffix(".weight") for name in self._part.tensor_names_at_hand() if name.endswith(".weight")
            ]
        return []

    @cached_property
    def _stored(self) -> dict[str, Tensor]:
        return self._part.stored(everything=True)

    def tensor(self, name: str) -> Tensor | None:
        # A checkpoint that was saved with no head lacks the first part of each name.
        tensor = self._stored.get(name) or self._stored.get(name.partition(".")[2])
        if tensor and self._transposed and len(tensor.shape) == 2 and any(map(str.isdigit, name.split("."))):
            tensor = tensor.derived(tensor.shape[::-1], np.transpose)
        return tensor and require_float(tensor, least_bytes=2)
