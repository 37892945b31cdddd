"""Whisper, from tiny to large-v3-turbo, and the models that were tuned or distilled from it."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ...adapters.modules import ModuleNames, Shapes
from ...bases.architecture import Architecture
from ...bases.checkpoint import CONFIG, Checkpoint
from ...bases.component import Component, planned_layers
from ...bases.generation import GENERATION_CONFIG
from ...bases.options import BaseOptions
from ...sources.source import Source
from ...support.config import Config
from ...support.errors import InputError
from ..family import SpeechFamily
from ..speech.plan import EXTRACTOR_CONFIG, extractor_config
from .generation import TOKENIZER_CLASS, generation_config, special_tokens, stated_settings
from .plan import DECODER, EMBEDDING, ENCODER, HEAD, plan_whisper

if TYPE_CHECKING:
    from ...oracle.calibration import CalibrationRunner
    from ...oracle.oracle import Oracle

# Trained on the model with no head. Other architectures have these names too, so they count only on this base.
_WITHOUT_HEAD = ModuleNames(renamed_prefixes={"encoder.": f"{ENCODER}.", "decoder.": f"{DECODER}."})
_HALVES = ModuleNames(submodules={"WhisperEncoder": ENCODER, "WhisperDecoder": DECODER})
# The width, and the layers of the encoder and the decoder.
_PUBLISHED_SIZES = {
    "whisper-tiny": (384, 4, 4),
    "whisper-base": (512, 6, 6),
    "whisper-small": (768, 12, 12),
    "whisper-medium": (1024, 24, 24),
    "whisper-large-v3-turbo": (1280, 32, 4),
    "whisper-large": (1280, 32, 32),
}


class Whisper(SpeechFamily):
    labels = ("Whisper",)
    types = ("whisper",)
    module_names = (_HALVES,)
    publishers = MappingProxyType({r"whisper-((tiny|base|small|medium)(\.en)?|large(-v2|-v3(-turbo)?)?)": "openai"})

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        part = Component("", source.files, Config.read(source.files, CONFIG))
        if part.config.has("n_audio_state"):
            raise InputError(f"{source.label} is in mlx-whisper's form.\nGive the model as transformers saves it.")
        model = plan_whisper(part)
        saved = generation_config(source.files, part.config)
        model |= special_tokens(saved, part.config)
        defaults = {"max_new_tokens": model["context"], "stop_tokens": [model["tokens"]["end"]]}
        defaults |= self.generation_settings(saved, model)
        extractor = extractor_config(source.files, model["mel_bands"])
        configs = {CONFIG: part.config, GENERATION_CONFIG: saved, EXTRACTOR_CONFIG: extractor}
        return Checkpoint(self.architecture("whisper", model), defaults, [part], configs, source.files)

    def generation_settings(self, saved: Config, model: Mapping[str, Any]) -> dict[str, Any]:
        return stated_settings(saved, model)

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        return replace(
            super().architecture(name, model),
            module_names=(_WITHOUT_HEAD,),
            tied={HEAD: EMBEDDING} if model["tied"] else {},
            tokenizer_class=TOKENIZER_CLASS,
        )

    def oracle(self) -> type["Oracle"]:
        from .oracle import WhisperOracle

        return WhisperOracle

    def calibration_runner(self) -> type["CalibrationRunner"]:
        from .calibration import WhisperRunner

        return WhisperRunner

    def models_with_shapes(self, shapes: Shapes) -> list[str]:
        inner = {
            name: shape for name, shape in shapes.items() if name.startswith((ENCODER, DECODER)) and "layers" in name
        }
        return [name for name, sizes in _PUBLISHED_SIZES.items() if inner and inner.items() <= _layers(*sizes).items()]


def _layers(width: int, encoder_layers: int, decoder_layers: int) -> Shapes:
    sizes = {"d_model": width, "encoder_layers": encoder_layers, "decoder_layers": decoder_layers}
    for half in ("encoder", "decoder"):
        sizes |= {f"{half}_ffn_dim": 4 * width, f"{half}_attention_heads": 1}
    return planned_layers(plan_whisper, **sizes)
