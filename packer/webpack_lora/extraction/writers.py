"""An extracted adapter's weights and settings, as PEFT or diffusers saves them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..adapters.locate import PEFT_CONFIG, PEFT_WEIGHTS
from ..adapters.modules import is_embedding
from ..adapters.names import role_of
from ..adapters.settings import HEADER_KEY
from ..formats.tensor import Floats
from ..packing.unpack import lora_settings
from ..sources.source import Source
from ..support.config import json_bytes
from ..support.progress import log
from .models import Pair
from .tensor_file import TensorFile


class Writer(ABC):
    library: str
    weights_file: str

    def __init__(self, file: TensorFile, pairs: list[Pair]) -> None:
        self.file, self.pairs = file, pairs
        self.ranks: dict[str, dict[str, int]] = {}
        """Of each layer, by its network's prefix."""

    def add_factors(self, pair: Pair, up: Floats, down: Floats) -> None:
        kernel = (pair.planned.stored_shape or ())[2:] if pair.planned else ()
        for layer in (name.removesuffix(".weight") for name in pair.names):
            if is_embedding(layer):
                parts = {"lora_embedding_A": up.T, "lora_embedding_B": down.T}
            else:
                parts = {
                    "lora_A.weight": down.reshape(len(down), -1, *kernel),
                    "lora_B.weight": up.reshape(*up.shape, *[1] * len(kernel)),
                }
            for part, values in parts.items():
                self.file.add(self.key(pair.prefix, f"{layer}.{part}"), values.shape, [values])
            self.ranks.setdefault(pair.prefix, {})[layer] = len(down)

    @abstractmethod
    def key(self, prefix: str, name: str) -> str: ...

    @abstractmethod
    def can_copy(self, pair: Pair) -> bool:
        """Whether its library has a way to replace this tensor of the base."""

    @abstractmethod
    def finish(self, folder: Path, copies: list[Pair], base: Source) -> None: ...


class PeftWriter(Writer):
    library, weights_file = "PEFT", PEFT_WEIGHTS

    def __init__(self, file: TensorFile, pairs: list[Pair]) -> None:
        super().__init__(file, pairs)
        self._planned = {name: pair for pair in pairs if pair.planned for name in pair.names}

    def key(self, prefix: str, name: str) -> str:
        return f"base_model.model.{name}"

    def can_copy(self, pair: Pair) -> bool:
        """PEFT would load a tensor of any name, but `build` has to read it too."""
        return role_of(pair.names[0]) is not None

    def finish(self, folder: Path, copies: list[Pair], base: Source) -> None:
        if not self.ranks:
            self._add_empty_layer()
        ranks, changed = self.ranks[""], [name for pair in copies for name in pair.names]
        alone = list(filter(self._is_saved_alone, changed))
        modules = sorted({name.rpartition(".")[0] for name in changed if name not in alone})
        for name, pair in self._planned.items():
            module, _, kind = name.rpartition(".")
            if name in alone or module in modules:
                saved = f"{module}.base_layer.{kind}" if module in ranks else name
                self.file.add(self.key("", saved), pair.tuned.shape, pair.tuned.slabs(), pair.tuned.dtype)
        self.file.save(folder / self.weights_file, {})
        config = lora_settings(ranks, {}) | {
            "bias": "all" if alone else "none",
            "modules_to_save": modules or None,
            "base_model_name_or_path": base_name(base),
            "revision": base.address.partition("@")[2] if base_name(base) == base.repo else None,
        }
        (folder / PEFT_CONFIG).write_bytes(json_bytes(config))

    def _is_saved_alone(self, name: str) -> bool:
        """As a linear layer's bias is, or a parameter of a whole block. Any other brings all of its module."""
        module, _, kind = name.rpartition(".")
        weight = self._planned.get(f"{module}.weight")
        of_linear = kind == "bias" and weight and weight.planned and weight.planned.quantised
        return bool(of_linear) or kind not in ("weight", "bias")

    def _add_empty_layer(self) -> None:
        """PEFT refuses a LoRA that targets no layer."""
        pair = next(each for each in self.pairs if each.planned and each.planned.quantised and not each.has_token_rows)
        outputs, inputs = pair.tuned.shape
        self.add_factors(pair, np.zeros((outputs, 1), np.float32), np.zeros((1, inputs), np.float32))


class DiffusersWriter(Writer):
    library, weights_file = "diffusers", "pytorch_lora_weights.safetensors"

    def key(self, prefix: str, name: str) -> str:
        return prefix + name

    def can_copy(self, pair: Pair) -> bool:
        """Its loaders refuse a file that holds anything but factors."""
        return False

    def finish(self, folder: Path, copies: list[Pair], base: Source) -> None:
        header = {
            prefix + key: value
            for prefix, ranks in self.ranks.items()
            for key, value in lora_settings(ranks, {}).items()
        }
        if "text_encoder." in self.ranks:
            log.warning("The text encoder changed too. `build` runs its layers, but diffusers' pipeline may not.")
        self.file.save(folder / self.weights_file, {HEADER_KEY: json.dumps(header)})


WRITERS: Mapping[str, type[PeftWriter | DiffusersWriter]] = {"transformers": PeftWriter, "diffusers": DiffusersWriter}
"""By the library that runs the base."""


def base_name(base: Source) -> str:
    """A repository's plain name, if that is enough to find the base."""
    return base.repo if base.repo and base.label == base.repo else base.address
