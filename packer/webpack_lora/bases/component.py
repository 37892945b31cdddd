"""One network of a model: the tensors that its config implies, and the files that hold them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..adapters.containers.detect import read_container
from ..adapters.containers.dtypes import require_float
from ..formats.manifest import relative_name
from ..formats.tensor import Tensor
from ..support.config import Config
from ..support.errors import InputError, a_few
from ..support.files import Files, LocalFiles
from ..support.progress import log

T = TypeVar("T")

MAX_LAYERS = 1000
_STEMS = "(model|diffusion_pytorch_model)"
# In order of preference. A variant such as "fp16" is taken only where it is all there is.
_WEIGHTS_FILES = (
    rf"{_STEMS}\.safetensors",
    rf"{_STEMS}\.safetensors\.index\.json",
    rf"{_STEMS}\.\w+\.safetensors",
    rf"{_STEMS}\.safetensors\.index\.\w+\.json",
    r"(diffusion_)?pytorch_model\.bin",
    r"(diffusion_)?pytorch_model\.bin\.index\.json",
)
_WRAPPERS = {
    ".base_layer.": "They were saved with PEFT's layers still in them. Call `merge_and_unload()` before saving.",
    "_orig_mod.": "They were saved from inside `torch.compile`. Save the model's `_orig_mod` instead.",
}


def is_checkpoint_file(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _WEIGHTS_FILES)


@dataclass(frozen=True)
class Planned:
    name: str
    shape: tuple[int, ...]
    quantised: bool
    stored_shape: tuple[int, ...] | None = None
    """A convolution's, where it is packed as a matrix."""
    transposed: bool = False
    """Whether the checkpoint has it as [in, out]."""


@dataclass
class Component:
    prefix: str
    """What goes before upstream's names when packed: "" or such as "vae."."""
    files: Files
    config: Config
    tensors: list[Planned] = field(default_factory=list)
    """In the order of the forward pass, which is the order in which they are packed."""
    tied: dict[str, str] = field(default_factory=dict)
    """Tensors that are not stored, and the one that stands for each."""
    stored_names: dict[str, str] = field(default_factory=dict)
    """The checkpoint's names, where they are not upstream's."""
    renamed_prefixes: Mapping[str, str] = field(default_factory=dict)
    """How some checkpoints begin their names, and what upstream's loader puts in place of each."""
    ends_early: bool = False
    """Whether only its first layers are wanted."""

    def floats(self, name: str, *shape: int) -> None:
        self.tensors.append(Planned(name, shape, quantised=False))

    def linear(self, name: str, outputs: int, inputs: int, *, bias: bool = False) -> None:
        self.tensors.append(Planned(f"{name}.weight", (outputs, inputs), quantised=True))
        if bias:
            self.floats(f"{name}.bias", outputs)

    def transposed_linear(self, name: str, outputs: int, inputs: int) -> None:
        """transformers' Conv1D, which is packed as any other linear layer."""
        self.tensors.append(Planned(f"{name}.weight", (outputs, inputs), True, (inputs, outputs), transposed=True))
        self.floats(f"{name}.bias", outputs)

    def unfolded_conv(self, name: str, outputs: int, inputs: int, *kernel: int) -> None:
        """A convolution that runs as a linear layer, and so is quantised and takes adapters."""
        flat = (outputs, inputs * math.prod(kernel))
        self.tensors.append(Planned(f"{name}.weight", flat, quantised=True, stored_shape=(outputs, inputs, *kernel)))
        self.floats(f"{name}.bias", outputs)

    def layer_norm(self, name: str, width: int) -> None:
        self.floats(f"{name}.weight", width)
        self.floats(f"{name}.bias", width)

    def weights_files(self, *, everything: bool = False) -> list[str]:
        """Those that hold a planned tensor, unless `everything` is asked for."""
        found = self._weights_or_index()
        if not found.endswith(".json"):
            return [found]
        places = Config.read(self.files, found).section("weight_map")
        places.data = self._renamed(places.data)
        copies = {copy: original for copy, original in self.tied.items() if places.has(self.stored_name(copy))}
        wanted = [self.stored_name(tensor.name) for tensor in self.tensors]
        absent = {name for name in map(self.stored_name, copies.values()) if not places.has(name)}
        wanted = [*(name for name in wanted if name not in absent), *map(self.stored_name, copies)]
        needed = sorted({relative_name(places, name) for name in (places.data if everything else wanted)})
        for name in set(needed) - set(self.files.names()):
            raise InputError(f"{self.files.label(name)} is missing, though {found} lists it.\nDownload it.")
        return needed

    def tensor_names_at_hand(self) -> list[str]:
        """The names of all its tensors, or none if learning them would mean downloading the weights."""
        listing = self._weights_or_index()
        if listing.endswith(".json"):
            return list(Config.read(self.files, listing).section("weight_map").data)
        return [] if self.files.download_bytes(listing) else list(self.stored(everything=True))

    def reads(self, file: str) -> bool:
        """Whether a file in its folder is one of those that its weights come from."""
        return any(map(is_checkpoint_file, self.files.names())) and file in self.weights_files(everything=True)

    def _weights_or_index(self) -> str:
        names = self.files.names()
        found = next((name for pattern in _WEIGHTS_FILES for name in names if re.fullmatch(pattern, name)), None)
        if found is None:
            raise InputError(f"{self.files.label()} has a config but no weights, as safetensors or pytorch_model.bin.")
        return found

    def stored_name(self, name: str) -> str:
        return self.stored_names.get(name, name)

    def stored(self, *, everything: bool = False) -> dict[str, Tensor]:
        """The tensors in the files, under upstream's names."""
        found: dict[str, Tensor] = {}
        for name in self.weights_files(everything=everything):
            found |= read_container(self.files.path(name), self.files.label(name)).tensors
        found = self._renamed(found)
        return found | {ours: found[theirs] for ours, theirs in self.stored_names.items() if theirs in found}

    def _renamed(self, by_name: dict[str, T]) -> dict[str, T]:
        def renamed(name: str) -> str:
            theirs = next((each for each in self.renamed_prefixes if name.startswith(each)), None)
            return name if theirs is None else self.renamed_prefixes[theirs] + name.removeprefix(theirs)

        return {renamed(name): value for name, value in by_name.items()}

    def open(self) -> dict[str, Tensor]:
        """The planned tensors under their packed names, checked against the config."""
        stored = self.stored()
        # safetensors' `save_model` keeps one of each tied pair, which may be the head.
        stored = {original: stored[copy] for copy, original in self.tied.items() if copy in stored} | stored
        for planned in self.tensors:
            if planned.name not in stored:
                raise InputError(
                    f"The weights in {self.files.label()} lack {self.stored_name(planned.name)}, "
                    f"which the config implies.{_wrapper_advice(stored)}"
                )
            # An 8-bit float means nothing without scales that are stored elsewhere.
            tensor = require_float(stored[planned.name], min_bytes=2)
            if tensor.shape != (shape := planned.stored_shape or planned.shape):
                raise InputError(
                    f"{tensor.file}: {planned.name} is {list(tensor.shape)}, "
                    f"but {self.config.label} implies {list(shape)}."
                )
        for copy, original in self.tied.items():
            if copy in stored and not stored[copy].equals(stored[original]):
                key = "tie_embedding" if self.config.has("tie_embedding") else "tie_word_embeddings"
                raise InputError(
                    f"{self.config.label} ties {copy} to {original}, but the weights differ.\nSet {key} to false."
                )
        if unused := self._beyond_the_config(stored):
            log.warning("%s implies no %s, so those weights are left out.", self.config.label, a_few(unused, 1))
        return {self.prefix + each.name: _as_planned(stored[each.name], each) for each in self.tensors}

    def _beyond_the_config(self, stored: Iterable[str]) -> list[str]:
        """The biases and the layers that the checkpoint has and its config does not."""
        is_sharded = self._weights_or_index().endswith(".json")
        names = set(self._renamed(dict.fromkeys(self.tensor_names_at_hand())) if is_sharded else stored)
        planned = {each.name for each in self.tensors}
        biases = {name.removesuffix("weight") + "bias" for name in planned if name.endswith(".weight")}
        last = dict(sorted(_list_items(planned)))
        items = () if self.ends_early else _list_items(names)
        layers = [f"{module}.{index}" for module, index in sorted(items) if index > last.get(module, index)]
        return layers + sorted(biases & names - planned)


def _list_items(names: Iterable[str]) -> set[tuple[str, int]]:
    """Each numbered module in these names, such as ("model.layers", 3)."""
    return {(name[: found.start()], int(found[1])) for name in names for found in re.finditer(r"\.(\d+)(?=\.)", name)}


def _wrapper_advice(names: Iterable[str]) -> str:
    found = (advice for name in names for sign, advice in _WRAPPERS.items() if sign in name)
    return next((f"\n{advice}" for advice in found), "")


def _as_planned(tensor: Tensor, planned: Planned) -> Tensor:
    return tensor.derived(planned.shape, np.transpose) if planned.transposed else replace(tensor, shape=planned.shape)


def planned_layers(plan: Callable[[Component], object], **config: object) -> dict[str, tuple[int, ...]]:
    """The layers that a network of this config would have."""
    part = Component("", LocalFiles(Path()), Config(config, "a known model"))
    plan(part)
    return {tensor.name.removesuffix(".weight"): tensor.shape for tensor in part.tensors}
