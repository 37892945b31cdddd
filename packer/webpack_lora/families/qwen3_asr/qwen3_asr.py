"""Qwen3-ASR: an audio tower in front of a Qwen3. It is packed under transformers' names."""

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from ...adapters.modules import Shapes
from ...adapters.source import AdapterSource
from ...bases.architecture import Architecture
from ...bases.checkpoint import CONFIG, Checkpoint
from ...bases.component import Component
from ...bases.generation import generation_config, saved_greedy_settings
from ...bases.options import BaseOptions
from ...bases.tokenizer import CONFIG_FILE, PROCESSOR_TEMPLATE, TEMPLATE_FILE
from ...bases.tokenizer_classes import FamilyClass
from ...sources.source import Source
from ...support.config import Config
from ...support.progress import log
from ..family import Guess, SpeechFamily
from ..llama import plan_llama
from ..speech.languages import NAMES
from ..speech.plan import EXTRACTOR_CONFIG, SAMPLE_RATE, extractor_config, plan_encoder_layers
from .original import (
    BODY,
    HEAD,
    MEGA_ASR_NAMES,
    ORIGINAL_NAMES,
    PROJECTOR,
    TOWER,
    TOWER_CLASSES,
    is_original,
    original_name,
    translated_config,
)
from .prompt import rendered_prompt, saved_template, template_config

if TYPE_CHECKING:
    from ...oracle.calibration import CalibrationRunner
    from ...oracle.oracle import Oracle

_LANGUAGES = "ar cs da de el en es fa fi fil fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tr vi yue zh"
# Those of transformers' config class.
_DEFAULTS = {"d_model": 1024, "encoder_layers": 24, "encoder_attention_heads": 16, "encoder_ffn_dim": 4096}
# The model takes more. This bounds the cache, and gives subtitles a usable length.
_WINDOW_SECONDS = 30
_BY_TOWER_WIDTH = {896: "Qwen/Qwen3-ASR-0.6B", 1024: "Qwen/Qwen3-ASR-1.7B"}


class Qwen3Asr(SpeechFamily):
    labels = ("Qwen3-ASR",)
    types = ("qwen3_asr",)
    # With no base, an adapter keeps the names that it was trained under.
    module_names = (MEGA_ASR_NAMES, TOWER_CLASSES)
    publishers = MappingProxyType({r"Qwen3-ASR-[\d.]+B(-hf)?": "Qwen"})

    def plan(self, source: Source, options: BaseOptions) -> Checkpoint:
        files, config = source.files, Config.read(source.files, CONFIG)
        part = Component("", files, translated_config(config) if is_original(config) else config)
        model = _plan_network(part)
        if is_original(config):
            part.stored_names = {name: original_name(name) for name in (*(t.name for t in part.tensors), *part.tied)}
        extractor, template = extractor_config(files, model["audio"]["mel_bands"]), template_config(files)
        model |= {
            "least_samples": extractor.integer("min_length", 8000, least=400),
            "window_samples": _WINDOW_SECONDS * SAMPLE_RATE,
            "prompt": rendered_prompt(template),
            "audio_token": part.config.integer("audio_token_id", 151676, least=0),
            "languages": {code: NAMES[code] for code in _LANGUAGES.split()},
            "translates": False,
            "has_timestamps": False,
        }
        defaults = {"max_new_tokens": 512, "stop_tokens": config.integers("eos_token_id", [151643, 151645], least=0)}
        defaults |= self.generation_settings(generation_config(files), model)
        configs = {CONFIG: part.config, EXTRACTOR_CONFIG: extractor, PROCESSOR_TEMPLATE: template}
        return Checkpoint(self.architecture("qwen3_asr", model), defaults, [part], configs, files)

    def generation_settings(self, saved: Config, model: Mapping[str, Any]) -> dict[str, Any]:
        return saved_greedy_settings(saved)

    def warn_of_unused_files(self, adapter: AdapterSource, model: Mapping[str, Any]) -> None:
        files = adapter.folder_with(PROCESSOR_TEMPLATE, TEMPLATE_FILE, CONFIG_FILE)
        if files and saved_template(files) and rendered_prompt(template_config(files)) != model["prompt"]:
            log.warning(
                "The chat template in %s gives another prompt than the base's, and the base's is used. "
                "To use this one, put it in a copy of the base and give that as --base.",
                files.label(),
            )

    def architecture(self, name: str, model: dict[str, Any]) -> Architecture:
        return replace(
            super().architecture(name, model),
            module_names=(ORIGINAL_NAMES,),
            tied={HEAD: f"{BODY}.embed_tokens"} if model["tied"] else {},
            tokenizer_class=FamilyClass("Qwen2Tokenizer"),
        )

    def oracle(self) -> type["Oracle"]:
        from .oracle import Qwen3AsrOracle

        return Qwen3AsrOracle

    def calibration_runner(self) -> type["CalibrationRunner"]:
        from .calibration import Qwen3AsrRunner

        return Qwen3AsrRunner

    def repository_for_shapes(self, shapes: Shapes) -> Guess | None:
        # Other models have an audio tower too, and none of them has this layer at these sizes.
        for name, (width, inputs) in shapes.items():
            if name.endswith("audio_tower.conv_out") and inputs == 480 * 16 and width in _BY_TOWER_WIDTH:
                return Guess(_BY_TOWER_WIDTH[width], "since the adapter has the shapes of its audio tower")
        return None


def _plan_network(part: Component) -> dict[str, Any]:
    config = part.config
    config.require_one_of("architectures", ["Qwen3ASRForConditionalGeneration"])
    config.require_unset("quantization_config")
    audio, text = config.section("audio_config"), config.section("text_config")
    tower = _plan_tower(part, audio, text.integer("hidden_size"))
    text.require_one_of("model_type", "qwen3")
    # The whole model's config decides on the head.
    own = {
        "model_type": "qwen3",
        "architectures": None,
        "tie_word_embeddings": config.flag("tie_word_embeddings", True),
    }
    decoder = Config(text.data | own, text.label)
    model = plan_llama(replace(part, config=decoder), body=BODY)
    # Values that were written as strings have been put right in the copy.
    text.data |= {key: value for key, value in decoder.data.items() if key not in own}
    return model | {"audio": tower}


def _plan_tower(part: Component, config: Config, text_width: int) -> dict[str, Any]:
    width, bands = config.integer("d_model", _DEFAULTS["d_model"], least=4), config.integer("num_mel_bins", 128)
    channels = config.integer("downsample_hidden_size", 480)
    if width % 2:
        config.wrong("d_model", "even")
    # transformers counts 13 tokens to a chunk, whatever this says.
    if config.integer("n_window", 50) != 50:
        config.unsupported("n_window")
    if config.integer("output_dim", 3584) != text_width:
        config.wrong("output_dim", f"the text model's width, {text_width}")

    for number, inputs in enumerate((1, channels, channels), 1):
        part.unfolded_conv(f"{TOWER}.conv2d{number}", channels, inputs, 3, 3)
    part.linear(f"{TOWER}.conv_out", width, channels * math.ceil(bands / 8))
    layers = plan_encoder_layers(part, config, TOWER, _DEFAULTS, key_bias=True)
    part.layer_norm(f"{TOWER}.ln_post", width)
    part.linear(f"{PROJECTOR}.linear_1", width, width, bias=True)
    part.linear(f"{PROJECTOR}.linear_2", text_width, width, bias=True)
    chunks = config.integer("n_window_infer", 800, least=100) // 100
    return {"mel_bands": bands, "width": width, **layers, "attention_chunks": chunks}
