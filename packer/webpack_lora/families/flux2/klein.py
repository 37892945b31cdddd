"""diffusers' Flux2KleinPipeline: a text encoder, a transformer, a scheduler and an autoencoder."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ...adapters.modules import Shapes
from ...bases.checkpoint import Checkpoint
from ...bases.component import planned_layers
from ...bases.options import BaseOptions
from ...sources.source import Source
from ...support.config import Config
from ...support.errors import InputError
from ..decoder.names import DECODER_NAMES
from ..diffusion.family import DiffusionFamily, Pipeline, has_transformer_layers
from ..diffusion.scheduler import scheduler_settings
from ..diffusion.vae import plan_flux2_vae
from ..family import Guess
from ..llama import Llama, plan_llama
from .names import FLUX2_NAMES
from .transformer import plan_transformer

if TYPE_CHECKING:
    from ...oracle.calibration import CalibrationRunner
    from ...oracle.oracle import Oracle

_REPOSITORY = "black-forest-labs/FLUX.2-klein-{}"
_SIZE_KEYS = ("num_attention_heads", "joint_attention_dim", "num_layers", "num_single_layers")
_PUBLISHED_SIZES = {"4B": (24, 7680, 5, 20), "9B": (32, 12288, 8, 24)}
_DEFAULT_TEXT_LAYERS = [9, 18, 27]


class Klein(DiffusionFamily):
    labels = ("FLUX.2-klein",)
    types = ("Flux2KleinPipeline",)
    module_names = (FLUX2_NAMES, DECODER_NAMES)
    format_version = 1
    edits = True
    publishers = MappingProxyType({r"FLUX\.2-klein-(base-)?[49]B": "black-forest-labs"})

    @property
    def manifest_names(self) -> Sequence[str]:
        """Since version 1, its manifest names it by the type of its text encoder."""
        return Llama.types

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        pipeline = Pipeline.read(source.files, transformer="Flux2Transformer2DModel", vae="AutoencoderKLFlux2")
        taps = _taps(pipeline.encoder.config, pipeline.transformer.config, options.get("text_layers"))
        distilled = pipeline.index.flag("is_distilled")
        model: dict[str, Any] = {
            "distilled": distilled,
            "text_encoder": plan_llama(pipeline.encoder, layers=max(taps)),
            "transformer": plan_transformer(pipeline.transformer),
            "scheduler": scheduler_settings(pipeline.scheduler),
        }
        model["vae"] = plan_flux2_vae(pipeline.vae, model["transformer"]["channels"])

        side = self.default_side(model, pipeline.vae.config)
        defaults = {
            "prompt_length": 512,
            "text_layers": taps,
            "steps": 4 if distilled else 50,
            "width": side,
            "height": side,
            "guidance": 1.0 if distilled else 4.0,
            "references": 4,
        }
        return pipeline.checkpoint(self.architecture(pipeline.encoder.config.text("model_type"), model), defaults)

    def oracle(self) -> type["Oracle"]:
        from .oracle import KleinOracle

        return KleinOracle

    def calibration_runner(self) -> type["CalibrationRunner"]:
        from .calibration import KleinRunner

        return KleinRunner

    def packed_defaults(self, model: dict[str, Any], defaults: dict[str, Any], options: BaseOptions) -> dict[str, Any]:
        if (taps := options.get("text_layers")) is None:
            return defaults
        return defaults | {
            "text_layers": _checked_taps(taps, len(defaults["text_layers"]), model["text_encoder"]["layers"])
        }

    def takes_guidance(self, model: Mapping[str, Any]) -> bool:
        return not model["distilled"]

    def models_with_shapes(self, shapes: Shapes) -> list[str]:
        for size, sizes in _PUBLISHED_SIZES.items():
            layers = planned_layers(plan_transformer, **dict(zip(_SIZE_KEYS, sizes, strict=True)))
            if has_transformer_layers(shapes, layers):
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


def _taps(encoder: Config, transformer: Config, chosen: Sequence[int] | None) -> list[int]:
    """The text encoder's tapped layers. They are an argument of diffusers' pipeline, and so in no config."""
    layers, width = encoder.integer("num_hidden_layers"), encoder.integer("hidden_size")
    count, spare = divmod(transformer.integer("joint_attention_dim", 15360), width)
    if spare or not count:
        transformer.wrong("joint_attention_dim", f"a multiple of the text encoder's width, {width}")
    if chosen is not None:
        return _checked_taps(chosen, count, layers)
    if count == len(_DEFAULT_TEXT_LAYERS) and layers >= max(_DEFAULT_TEXT_LAYERS):
        return _DEFAULT_TEXT_LAYERS
    return [max(1, layers * i // (count + 1), min(i, layers)) for i in range(1, count + 1)]


def _checked_taps(taps: Sequence[int], count: int, layers: int) -> list[int]:
    if len(taps) != count or not all(1 <= tap <= layers for tap in taps):
        raise InputError(f"--text-layers must name {count} layers from 1 to {layers}, not {list(taps)}.")
    return list(taps)
