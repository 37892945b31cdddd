"""A language model that transformers loads with AutoModelForCausalLM. A subclass need only plan its network."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ...adapters.modules import ModuleNames
from ...bases.architecture import Architecture
from ...bases.checkpoint import CONFIG, Checkpoint
from ...bases.component import Component
from ...bases.generation import (
    DEFAULT_REPLY_LIMIT,
    generation_config,
    generation_in_model_config,
    saved_reply_limit,
    saved_sampling,
    saved_stop_tokens,
)
from ...bases.options import BaseOptions
from ...bases.tokenizer_classes import FamilyClass
from ...sources.source import Source
from ...support.config import Config
from ...support.errors import CannotRun
from ..family import Family
from .multimodal import ALONE_NAMES, INSIDE_NAMES, STORED_PREFIXES, TEXT_BODY, other_network
from .names import DECODER_NAMES, HEAD
from .plan import DEFAULT_BODY, DecoderPlan
from .settings import Settings, refuse_quantised

if TYPE_CHECKING:
    from ...oracle.calibration import CalibrationRunner
    from ...oracle.oracle import Oracle


@dataclass(frozen=True)
class TextModel:
    """One `model_type`."""

    architectures: Sequence[str]
    defaults: Mapping[str, object]
    """Those of its config class in transformers that we read."""


@dataclass(frozen=True)
class Multimodal:
    """A `model_type` whose `text_config` describes one of these text models. The first is the default."""

    architecture: str
    text_types: Sequence[str]
    tied: bool


class DecoderFamily(Family):
    task = "chat"
    library = "transformers"
    module_names: Sequence[ModuleNames] = (DECODER_NAMES,)
    text_models: Mapping[str, TextModel]
    multimodal: Mapping[str, Multimodal] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        cls.types = (*cls.text_models, *cls.multimodal)

    @abstractmethod
    def plan_network(self, part: Component) -> dict[str, Any]:
        """Adds the tensors to `part`, and returns the runtime's config."""

    def tokenizer_class(self, model_type: str) -> FamilyClass:
        return FamilyClass()

    def embedding(self, model: Mapping[str, Any]) -> str:
        return f"{model.get('body', DEFAULT_BODY)}.embed_tokens"

    def begin(self, part: Component) -> tuple[DecoderPlan, str]:
        """An empty plan of the text model, and its type."""
        outer, kind = part.config, part.config.text("model_type")
        if not (whole := self.multimodal.get(kind)):
            outer.require_one_of("architectures", *([name] for name in self.text_models[kind].architectures))
            return DecoderPlan(part, Settings(outer, self.text_models[kind].defaults)), kind
        outer.require_one_of("architectures", [whole.architecture])
        refuse_quantised(outer)
        config = outer.section("text_config")
        if (kind := config.text("model_type", whole.text_types[0])) not in whole.text_types:
            raise CannotRun(f"{config.label} describes a {kind} model, which webpack-lora cannot run there.")
        part.renamed_prefixes = STORED_PREFIXES
        tied = outer.flag("tie_word_embeddings", config.flag("tie_word_embeddings", whole.tied))
        return DecoderPlan(part, Settings(config, self.text_models[kind].defaults), TEXT_BODY, tied=tied), kind

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        part = Component("", source.files, Config.read(source.files, CONFIG))
        part.config.require_unset("rope_rank")
        return self.checkpoint(part, self.plan_network(part))

    def checkpoint(self, part: Component, model: dict[str, Any]) -> Checkpoint:
        saved, implied = generation_config(part.files), generation_in_model_config(part.config)
        stop_tokens = saved_stop_tokens(saved) or saved_stop_tokens(implied)
        stated = saved if saved.data else implied
        limit = saved_reply_limit(stated) or DEFAULT_REPLY_LIMIT
        defaults: dict[str, Any] = {"system": None, "max_new_tokens": limit, "stop_tokens": stop_tokens}
        if sampling := saved_sampling(stated):
            defaults["sampling"] = sampling
        architecture = self.architecture(part.config.text("model_type"), model)
        return Checkpoint(architecture, defaults, [part], {CONFIG: part.config}, part.files)

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        names = self.module_names
        if self.multimodal:
            names = (*INSIDE_NAMES, *names) if name in self.multimodal else (*names, ALONE_NAMES)
        return replace(
            super().architecture(name, model),
            module_names=names,
            tied={HEAD: self.embedding(model)} if model["tied"] else {},
            interleaved_head=None if model.get("rope_pairs") == "adjacent" else model["head_dim"],
            tokenizer_class=self.tokenizer_class(name),
            context_length=model["context"],
            takes_added_tokens=True,
            needs_chat_template=True,
            skip_pattern=other_network,
        )

    def oracle(self) -> type["Oracle"]:
        from .oracle import DecoderOracle

        return DecoderOracle

    def calibration_runner(self) -> type["CalibrationRunner"]:
        from .calibration import DecoderRunner

        return DecoderRunner
