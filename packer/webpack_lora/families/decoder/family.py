"""A language model that transformers loads with AutoModelForCausalLM. A subclass need only plan its network."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...adapters.modules import ModuleNames
from ...bases.architecture import Architecture
from ...bases.checkpoint import CONFIG, Checkpoint
from ...bases.component import Component
from ...bases.generation import saved_sampling, saved_stop_tokens
from ...bases.options import BaseOptions
from ...sources.source import Source
from ...support.config import Config
from ..family import Family
from .names import DECODER_NAMES, EMBEDDING, HEAD

if TYPE_CHECKING:
    from ...oracle.oracle import Oracle


class DecoderFamily(Family):
    task = "chat"
    library = "transformers"
    module_names: Sequence[ModuleNames] = (DECODER_NAMES,)

    @abstractmethod
    def plan_network(self, part: Component) -> dict[str, Any]:
        """Adds the tensors to `part`, and returns the runtime's config, which has `tied`, `head_dim` and `context`."""

    def tokenizer_class(self, model_type: str) -> str:
        """What transformers takes for this type where the tokenizer's config names no class."""
        return ""

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        part = Component("", source.files, Config.read(source.files, CONFIG))
        part.config.only("rope_rank")
        return self.checkpoint(part, self.plan_network(part))

    def checkpoint(self, part: Component, model: dict[str, Any]) -> Checkpoint:
        stop_tokens = saved_stop_tokens(part.files) or part.config.integers("eos_token_id", [], least=0)
        defaults: dict[str, Any] = {"system": None, "max_new_tokens": 256, "stop_tokens": stop_tokens}
        if sampling := saved_sampling(part.files):
            defaults["sampling"] = sampling
        architecture = self.architecture(part.config.text("model_type"), model)
        return Checkpoint(architecture, defaults, [part], {CONFIG: part.config}, part.files)

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        return replace(
            super().architecture(name, model),
            tied={HEAD: EMBEDDING} if model["tied"] else {},
            interleaved_head=None if model.get("rope_pairs") == "adjacent" else model["head_dim"],
            tokenizer_class=self.tokenizer_class(name),
            context_length=model["context"],
        )

    def oracle(self) -> type["Oracle"]:
        from .oracle import DecoderOracle

        return DecoderOracle
