"""diffusers' Flux2KleinPipeline: a text encoder, a transformer, a scheduler and an autoencoder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ...adapters.modules import Shapes
from ...bases.architecture import Architecture
from ...bases.checkpoint import PIPELINE_INDEX, Checkpoint
from ...bases.component import Component, planned_layers
from ...bases.options import BaseOptions
from ...bases.tokenizer import Tokenizer
from ...sources.source import Source
from ...support.config import Config
from ...support.errors import InputError
from ...support.files import Files
from ..decoder.names import DECODER_NAMES
from ..family import Guess, ImageFamily
from ..llama import Llama, plan_llama
from .names import FLUX2_NAMES
from .scheduler import scheduler_settings
from .transformer import plan_transformer
from .vae import plan_vae

if TYPE_CHECKING:
    from ...oracle.oracle import Oracle

_REPOSITORY = "black-forest-labs/FLUX.2-klein-{}"
_SIZE_KEYS = ("num_attention_heads", "joint_attention_dim", "num_layers", "num_single_layers")
_PUBLISHED_SIZES = {"4B": (24, 7680, 5, 20), "9B": (32, 12288, 8, 24)}
_CLASSES = {
    "transformer": "Flux2Transformer2DModel",
    "vae": "AutoencoderKLFlux2",
    "scheduler": "FlowMatchEulerDiscreteScheduler",
}
_USUAL_TEXT_LAYERS = [9, 18, 27]
_LARGEST_DEFAULT_SIDE = 512


class Klein(ImageFamily):
    labels = ("FLUX.2-klein",)
    types = ("Flux2KleinPipeline",)
    module_names = (FLUX2_NAMES, DECODER_NAMES)
    format_version = 1
    publishers = MappingProxyType({r"FLUX\.2-klein-(base-)?[49]B": "black-forest-labs"})

    @property
    def manifest_names(self) -> Sequence[str]:
        """Since version 1, its manifest names it by the type of its text encoder."""
        return Llama.types

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        return _plan(self, source.files, options.get("text_layers"))

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        return replace(
            super().architecture(name, model),
            adapted_prefixes=("transformer.", "text_encoder."),
            interleaved_head=model["text_encoder"]["head_dim"],
            tokenizer_class=Llama().tokenizer_class(name),
            pads_prompts=True,
            skip_pattern=partial(_past_the_last_tap, model["text_encoder"]["layers"]),
        )

    def oracle(self) -> type["Oracle"]:
        from .oracle import KleinOracle

        return KleinOracle

    def packed_defaults(self, model: dict[str, Any], defaults: dict[str, Any], options: BaseOptions) -> dict[str, Any]:
        if (taps := options.get("text_layers")) is None:
            return defaults
        return defaults | {
            "text_layers": _checked_taps(taps, len(defaults["text_layers"]), model["text_encoder"]["layers"])
        }

    def side_multiple(self, model: Mapping[str, Any]) -> int:
        return int(2 ** model["vae"]["levels"])

    def takes_guidance(self, model: Mapping[str, Any]) -> bool:
        return not model["distilled"]

    def check_tokenizer(self, tokenizer: Tokenizer, label: str) -> None:
        for key in {"chat_template", "pad_token"} - tokenizer.settings.keys():
            raise InputError(f"{label} has no {key}, which klein's pipeline needs.")
        for key in ("padding_side", "truncation_side"):
            if tokenizer.settings[key] != "right":
                raise InputError(f"{label} sets {key} to {tokenizer.settings[key]!r}, which is not implemented.")

    def models_with_shapes(self, shapes: Shapes) -> list[str]:
        painting = {name: shape for name, shape in shapes.items() if not name.startswith("model.")}
        for size, sizes in _PUBLISHED_SIZES.items():
            layers = planned_layers(plan_transformer, **dict(zip(_SIZE_KEYS, sizes, strict=True)))
            if painting and painting.items() <= layers.items():
                return [_REPOSITORY.format(size)]
        return []

    def repository_for_shapes(self, shapes: Shapes) -> Guess | None:
        why = "by the adapter's shapes. klein's undistilled base has the same ones"
        return next((Guess(name, why) for name in self.models_with_shapes(shapes)), None)

    def substitute_for(self, model_name: str) -> Guess | None:
        if found := re.fullmatch(r"FLUX\.2-klein-base-([49]B)", model_name, re.IGNORECASE):
            why = f"{model_name} has the shapes of distilled klein, which paints in four steps"
            return Guess(_REPOSITORY.format(found[1].upper()), why)
        return None


def _past_the_last_tap(layers: int, layer: str) -> str | None:
    """The pattern also fits a name whose dots a trainer wrote as underscores."""
    found = re.match(r"model\.layers\.(\d+)\.", layer)
    return f"layers?{found[1]}[._]" if found and int(found[1]) >= layers else "lm_head" if layer == "lm_head" else None


def _plan(family: Klein, files: Files, text_layers: Sequence[int] | None) -> Checkpoint:
    index = Config.read(files, PIPELINE_INDEX)
    for key, name in _CLASSES.items():
        index.only(key, ["diffusers", name])
    encoder, transformer, vae = (
        Component(f"{name}.", files.sub(name), Config.read(files.sub(name), "config.json"))
        for name in ("text_encoder", "transformer", "vae")
    )
    scheduler = Config.read(files.sub("scheduler"), "scheduler_config.json")
    taps = _taps(encoder.config, transformer.config, text_layers)
    distilled = index.flag("is_distilled")
    model: dict[str, Any] = {
        "distilled": distilled,
        "text_encoder": plan_llama(encoder, layers=max(taps)),
        "transformer": plan_transformer(transformer),
        "scheduler": scheduler_settings(scheduler),
    }
    model["vae"] = plan_vae(vae, model["transformer"]["channels"])

    token_side = family.side_multiple(model)
    side = max(1, min(vae.config.integers("sample_size", [1024])[0], _LARGEST_DEFAULT_SIDE) // token_side) * token_side
    defaults = {
        "prompt_length": 512,
        "text_layers": taps,
        "steps": 4 if distilled else 50,
        "width": side,
        "height": side,
        "guidance": 1.0 if distilled else 4.0,
        "references": 4,
    }
    configs = {PIPELINE_INDEX: index, "scheduler/scheduler_config.json": scheduler}
    configs |= {part.prefix.replace(".", "/config.json"): part.config for part in (encoder, transformer, vae)}
    architecture = family.architecture(encoder.config.text("model_type"), model)
    return Checkpoint(architecture, defaults, [encoder, transformer, vae], configs, files.sub("tokenizer"))


def _taps(encoder: Config, transformer: Config, chosen: Sequence[int] | None) -> list[int]:
    """The text encoder's tapped layers. They are an argument of diffusers' pipeline, and so in no config."""
    layers, width = encoder.integer("num_hidden_layers"), encoder.integer("hidden_size")
    count, spare = divmod(transformer.integer("joint_attention_dim", 15360), width)
    if spare or not count:
        transformer.wrong("joint_attention_dim", f"a multiple of the text encoder's width, {width}")
    if chosen is not None:
        return _checked_taps(chosen, count, layers)
    if count == len(_USUAL_TEXT_LAYERS) and layers >= max(_USUAL_TEXT_LAYERS):
        return _USUAL_TEXT_LAYERS
    return [max(1, layers * i // (count + 1), min(i, layers)) for i in range(1, count + 1)]


def _checked_taps(taps: Sequence[int], count: int, layers: int) -> list[int]:
    if len(taps) != count or not all(1 <= tap <= layers for tap in taps):
        raise InputError(f"--text-layers must name {count} layers from 1 to {layers}, not {list(taps)}.")
    return list(taps)
