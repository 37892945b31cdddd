"""diffusers' Flux2KleinPipeline: a text encoder, a transformer, a scheduler and an autoencoder."""

from collections.abc import Sequence
from typing import Any

from ...bases.checkpoint import Checkpoint
from ...bases.component import Component
from ...support.config import Config
from ...support.errors import CannotRun, InputError
from ...support.files import Files
from ..llama import plan_decoder
from .transformer import plan_transformer
from .vae import plan_vae

INDEX = "model_index.json"
_CLASSES = {
    "transformer": "Flux2Transformer2DModel",
    "vae": "AutoencoderKLFlux2",
    "scheduler": "FlowMatchEulerDiscreteScheduler",
}
_USUAL_TEXT_LAYERS = [9, 18, 27]
_LARGEST_DEFAULT_SIDE = 512


def plan_klein(files: Files, text_layers: Sequence[int] | None) -> Checkpoint:
    index = Config.read(files, INDEX)
    if index.text("_class_name") != "Flux2KleinPipeline":
        raise CannotRun(
            f"{files.label()} is a {index.text('_class_name')}, which webpack-lora cannot run.\n"
            "Of diffusers' pipelines it runs Flux2KleinPipeline. `webpack-lora pack` takes an adapter for any."
        )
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
        "text_encoder": plan_decoder(encoder, layers=max(taps)),
        "transformer": plan_transformer(transformer),
        "scheduler": _scheduler(scheduler),
    }
    model["vae"] = plan_vae(vae, model["transformer"]["channels"])

    token_side = 2 ** model["vae"]["levels"]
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
    configs = {INDEX: index, "scheduler/scheduler_config.json": scheduler}
    configs |= {part.prefix.replace(".", "/config.json"): part.config for part in (encoder, transformer, vae)}
    return Checkpoint("text-to-image", model, defaults, [encoder, transformer, vae], configs, files.sub("tokenizer"))


def _taps(encoder: Config, transformer: Config, chosen: Sequence[int] | None) -> list[int]:
    """The text encoder's tapped layers. They are an argument of diffusers' pipeline, and so in no config."""
    layers, width = encoder.integer("num_hidden_layers"), encoder.integer("hidden_size")
    count, spare = divmod(transformer.integer("joint_attention_dim", 15360), width)
    if spare or not count:
        transformer.wrong("joint_attention_dim", f"a multiple of the text encoder's width, {width}")
    if chosen is not None:
        return check_taps(chosen, count, layers)
    if count == len(_USUAL_TEXT_LAYERS) and layers >= max(_USUAL_TEXT_LAYERS):
        return _USUAL_TEXT_LAYERS
    return [max(1, layers * i // (count + 1), min(i, layers)) for i in range(1, count + 1)]


def check_taps(taps: Sequence[int], count: int, layers: int) -> list[int]:
    if len(taps) != count or not all(1 <= tap <= layers for tap in taps):
        raise InputError(f"--text-layers must name {count} layers from 1 to {layers}, not {list(taps)}.")
    return list(taps)


def _scheduler(config: Config) -> dict[str, Any]:
    for option in ("karras", "exponential", "beta", "flow"):
        config.only(f"use_{option}_sigmas", False)
    config.only("invert_sigmas", False)
    config.only("stochastic_sampling", False)
    config.only("time_shift_type", "exponential", "linear")
    dynamic = config.flag("use_dynamic_shifting")
    return {
        "timesteps": config.integer("num_train_timesteps", 1000),
        "shift": config.text("time_shift_type", "exponential") if dynamic else config.positive("shift", 1.0),
        "terminal": config.number("shift_terminal", 0) or None,
    }
