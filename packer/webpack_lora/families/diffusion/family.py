"""A diffusers pipeline of a text encoder with Llama's layout, a transformer, a scheduler and an autoencoder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...adapters.modules import Shapes
from ...bases.architecture import Architecture
from ...bases.checkpoint import PIPELINE_INDEX, Checkpoint
from ...bases.component import Component
from ...bases.tokenizer import Tokenizer
from ...formats.on_demand import EMBEDDING, ENCODER
from ...support.config import Config
from ...support.errors import InputError
from ...support.files import Files
from ..family import ImageFamily
from ..llama import Llama

_LARGEST_DEFAULT_SIDE = 512


@dataclass(frozen=True)
class Pipeline:
    """Its folder, with the configs read."""

    files: Files
    index: Config
    encoder: Component
    transformer: Component
    vae: Component
    scheduler: Config

    @classmethod
    def read(cls, files: Files, *, transformer: str, vae: str) -> "Pipeline":
        """Refuses one whose networks are not of these classes."""
        index = Config.read(files, PIPELINE_INDEX)
        classes = {"transformer": transformer, "vae": vae, "scheduler": "FlowMatchEulerDiscreteScheduler"}
        for key, name in classes.items():
            index.require_one_of(key, ["diffusers", name])
        networks = {
            field: Component(f"{name}.", files.sub(name), Config.read(files.sub(name), "config.json"))
            for field, name in (("encoder", "text_encoder"), ("transformer", "transformer"), ("vae", "vae"))
        }
        return cls(files, index, scheduler=Config.read(files.sub("scheduler"), "scheduler_config.json"), **networks)

    def checkpoint(self, architecture: Architecture, defaults: dict[str, Any]) -> Checkpoint:
        networks = [self.encoder, self.transformer, self.vae]
        configs = {PIPELINE_INDEX: self.index, "scheduler/scheduler_config.json": self.scheduler}
        configs |= {part.prefix.replace(".", "/config.json"): part.config for part in networks}
        return Checkpoint(architecture, defaults, networks, configs, self.files.sub("tokenizer"))


class DiffusionFamily(ImageFamily):
    def encoder_type(self, name: str) -> str:
        """The text encoder's `model_type`, for a manifest's `family`."""
        return name

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        return replace(
            super().architecture(name, model),
            adapted_prefixes=("transformer.", "text_encoder."),
            interleaved_head=model["text_encoder"]["head_dim"],
            tokenizer_class=Llama().tokenizer_class(self.encoder_type(name)),
            pads_prompts=True,
            on_demand={EMBEDDING: ["text_encoder.model.embed_tokens"], ENCODER: ["vae.encoder", "vae.quant_conv"]},
            skip_pattern=partial(
                _past_the_last_tap, model["text_encoder"]["layers"], model["text_encoder"]["full_layers"]
            ),
        )

    def side_multiple(self, model: Mapping[str, Any]) -> int:
        return int(2 ** model["vae"]["levels"])

    def default_side(self, model: Mapping[str, Any], vae: Config) -> int:
        multiple = self.side_multiple(model)
        return max(1, min(vae.integers("sample_size", [1024])[0], _LARGEST_DEFAULT_SIDE) // multiple) * multiple

    def check_tokenizer(self, tokenizer: Tokenizer, label: str) -> None:
        for key in {"chat_template", "pad_token"} - tokenizer.settings.keys():
            raise InputError(f"{label} has no {key}, which {self.labels[0]}'s pipeline needs.")
        for key in ("padding_side", "truncation_side"):
            if tokenizer.settings[key] != "right":
                raise InputError(f"{label} sets {key} to {tokenizer.settings[key]!r}, which is not implemented.")


def has_transformer_layers(shapes: Shapes, layers: Shapes) -> bool:
    """Whether an adapter has layers outside the text encoder, and all of those are among `layers`."""
    painting = {name: shape for name, shape in shapes.items() if not name.startswith("model.")}
    return bool(painting) and painting.items() <= layers.items()


def _past_the_last_tap(tapped: int, layers: int, layer: str) -> str | None:
    """The pattern also fits a name whose dots a trainer wrote as underscores."""
    if (found := re.match(r"model\.layers\.(\d+)\.", layer)) and tapped <= int(found[1]) < layers:
        # Z-Image's transformer has `layers` too, which hold `attention`, `adaLN_modulation` and `feed_forward`.
        return f"layers?{found[1]}[._][!af]"
    return {"lm_head": "lm_head", "model.norm": "model[._]norm."}.get(layer)
