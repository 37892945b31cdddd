"""What a family says of a base, so that no other code need ask which family it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..adapters.modules import ModuleNames
from ..formats.on_demand import Modules
from .tokenizer_classes import FamilyClass


@dataclass(frozen=True)
class Architecture:
    task: str
    """`pipeline` in a manifest."""
    name: str
    """`family` in a manifest."""
    model: dict[str, Any]
    """The config that the runtime reads."""
    format_version: int
    module_names: Sequence[ModuleNames]
    adapted_prefixes: Sequence[str] = ("",)
    """The prefixes of the networks that take adapters. An adapter's names lack them."""
    tied: Mapping[str, str] = field(default_factory=dict)
    """Layers that are not stored, and the layer whose matrix each shares. A merge that unties them clears `tied`."""
    interleaved_head: int | None = None
    """The head size, if q and k must be taken out of llama.cpp's order to fit this base."""
    tokenizer_class: FamilyClass = field(default_factory=FamilyClass)
    pads_prompts: bool = False
    """Whether the tokenizer's pad token and side have any effect."""
    context_length: int | None = None
    """The most tokens that a language model takes."""
    takes_added_tokens: bool = False
    """Whether an adapter may resize its vocabulary."""
    needs_chat_template: bool = False
    """Whether a tokenizer that has no template is given its processor's."""
    skip_pattern: Callable[[str], str | None] = lambda layer: None
    """For a layer that the model has and no output depends on, so that it is not packed: a pattern for --skip."""
    is_transposed: Callable[[str], bool] = lambda layer: False
    """Whether upstream keeps this layer's weight as [in, out], as an adapter's copy of it then is."""
    stops_at_eos_token: bool = False
    """Whether a turn ends with the tokenizer's end token, though the model's configs name another."""
    trains: bool = True
    """Whether all of its ops have gradients. Its task may still have no training."""
    on_demand: Modules = field(default_factory=dict)
    """The parts that a visitor may never need, or need only a little of."""

    def layer_name(self, packed_name: str) -> str:
        """What an adapter calls the layer of this weight."""
        return self.tensor_name(packed_name).removesuffix(".weight")

    def tensor_name(self, packed_name: str) -> str:
        """What an adapter calls this tensor."""
        prefix = next((each for each in self.adapted_prefixes if packed_name.startswith(each)), "")
        return packed_name.removeprefix(prefix)
