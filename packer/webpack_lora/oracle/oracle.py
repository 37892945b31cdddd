"""What a family's oracle provides, and how it listens to upstream's blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from ..bases.checkpoint import Checkpoint
from ..formats.site import Site
from ..formats.tensor import Floats, Tensor
from ..support.config import Config
from ..support.files import LocalFiles
from .case import Case
from .lazy_weights import LazyWeights
from .trace import Trace

Configs = Callable[[str], dict[str, Any]]
"""Gives one of upstream's configs, by its path in the model's folder."""

LARGEST_LOADED_BYTES = 4 * 2**30


class Oracle(ABC):
    """Upstream's model, in float32."""

    weights: LazyWeights

    def __init__(self, site: Site, tokenizer: Any, source: Checkpoint | None) -> None:
        """Holds the source's weights, or with no source the site's."""
        self.site, self.tokenizer = site, tokenizer

    @abstractmethod
    def run(self, case: Case, forced: Sequence[int] | None = None) -> Trace:
        """A model that chooses tokens follows `forced`, if it is given."""

    @classmethod
    @abstractmethod
    def empty_network(cls, site: Site, layers: Collection[str]) -> Any:
        """The network that an adapter of these layers is loaded into, with no weights."""

    @staticmethod
    def load_diffusers_adapter(network: Any, path: Path) -> None:
        """Only a family whose models are diffusers' can be given such an adapter."""
        raise NotImplementedError

    def tensors(self, source: Checkpoint | None) -> Mapping[str, Tensor]:
        """The site's or the source's. None of a source that is small enough for upstream to load it whole."""
        if source is None:
            return self.site.open(self.site.base).tensors()
        return {} if is_loaded_whole(source) else source.open()


def is_loaded_whole(source: Checkpoint) -> bool:
    return 4 * sum(map(math.prod, source.matrices().values())) <= LARGEST_LOADED_BYTES


def with_head(tensors: Mapping[str, Tensor], head: str, embedding: str) -> Mapping[str, Tensor]:
    """A tied head is not stored."""
    return {f"{head}.weight": tensors[f"{embedding}.weight"], **tensors} if tensors else tensors


def shipped_config(site: Site, name: str) -> dict[str, Any]:
    path = site.files(site.base.folder).path(name)
    return Config.read(LocalFiles(path.parent), path.name).data


@contextmanager
def tracing(trace: Trace, blocks: Mapping[str, Any], as_rows: Callable[[str, Any], torch.Tensor]) -> Iterator[None]:
    """Adds each block's output to the trace, as `as_rows` lays it out."""

    def hook(name: str) -> Callable[..., None]:
        return lambda module, inputs, output: trace.add(name, floats(as_rows(name, output)))

    with ExitStack() as stack:
        for name, module in blocks.items():
            stack.callback(module.register_forward_hook(hook(name)).remove)
        yield


def floats(tensor: torch.Tensor) -> Floats:
    values: Floats = tensor.detach().float().clone().numpy()
    return values
