"""Which published model an adapter was made for, by a name that it records or by its shapes. No network is used."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..adapters.modules import is_flux1
from ..bases.component import Component
from ..sources.source import is_hub_name
from ..support.config import Config
from ..support.files import LocalFiles
from .flux2.transformer import plan_transformer
from .llama import plan_decoder

KLEIN = "black-forest-labs/FLUX.2-klein-{}"
# Heads, the text's width, and double and single blocks.
_KLEIN_SIZES = {"4B": (24, 7680, 5, 20), "9B": (32, 12288, 8, 24)}
# Width, MLP, layers, heads, key/value heads and head size. Each has relatives with the same shapes.
_DECODER_SIZES = {
    "SmolLM2-135M": (576, 1536, 30, 9, 3, 64),
    "SmolLM2-360M": (960, 2560, 32, 15, 5, 64),
    "Qwen2.5-0.5B": (896, 4864, 24, 14, 2, 64),
    "Qwen2.5-1.5B": (1536, 8960, 28, 12, 2, 128),
    "Qwen2.5-7B": (3584, 18944, 28, 28, 4, 128),
    "Qwen3-0.6B": (1024, 3072, 28, 16, 8, 128),
    "Qwen3-4B": (2560, 9728, 36, 32, 8, 128),
    "Llama-3.2-1B": (2048, 8192, 16, 32, 8, 64),
    "Llama-3.1-8B": (4096, 14336, 32, 32, 8, 128),
    "Llama-2-7B": (4096, 11008, 32, 32, 32, 128),
    "Yi-6B": (4096, 11008, 32, 32, 4, 128),
    "LLaMA-33B": (6656, 17920, 60, 52, 52, 128),
}
_PUBLISHERS = {
    r"Qwen[\d.]+-[\d.]+B(-Instruct(-\d{4})?|-Base)?": "Qwen",
    r"SmolLM2?-[\d.]+[MB](-Instruct)?": "HuggingFaceTB",
    r"Llama-3\.\d-\d+B(-Instruct)?|Meta-Llama-3-\d+B(-Instruct)?|Llama-2-\d+b(-chat)?-hf": "meta-llama",
    r"FLUX\.2-klein-(base-)?[49]B": "black-forest-labs",
}
_QUANTISED = re.compile(r"(?:-(?:unsloth|bnb|gptq|awq|gguf|mlx|fp8|nf4|int[48]|[3468]bit))+$", re.IGNORECASE)
_CACHED = re.compile(r"models--([\w.]+(?:-[\w.]+)*)--([\w.-]+)")


@dataclass(frozen=True)
class Guess:
    name: str
    why: str = ""
    """Empty where it is just what the adapter records."""


def repositories_for(recorded: str) -> list[Guess]:
    """Where on Hugging Face the float weights of this model may be, likeliest first."""
    name, _, revision = recorded.partition("@")
    if cached := _CACHED.search(name):
        return [
            Guess(each.name, each.why or f"{name} is its place in a cache")
            for each in repositories_for(f"{cached[1]}/{cached[2]}")
        ]
    last = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    plain = _QUANTISED.sub("", last)
    published = [f"{owner}/{plain}" for form, owner in _PUBLISHERS.items() if re.fullmatch(form, plain, re.IGNORECASE)]
    if published and (klein := re.fullmatch(r"FLUX\.2-klein-base-([49]B)", plain, re.IGNORECASE)):
        why = f"{last} has the shapes of distilled klein, which paints in four steps"
        return [Guess(KLEIN.format(klein[1].upper()), why)]
    by_path = [Guess(each, f"{name} is not on this machine, but has that model's name") for each in published]
    if not is_hub_name(name):
        return by_path
    if plain != last:
        owner = name.split("/")[0]
        # Unsloth publishes a float copy too, with the same tokenizer and no gate.
        found = [f"{owner}/{plain}", *published] if owner == "unsloth" or not published else published
        return [Guess(each, f"{name} is a quantised copy of it") for each in found]
    latest = [Guess(name, f"it has no revision {revision}, so its latest is used")] if revision else []
    return [Guess(recorded), *latest, *(each for each in by_path if each.name != name)]


def klein_by_shapes(shapes: Mapping[str, tuple[int, int]]) -> str | None:
    for size, (heads, text, double, single) in _KLEIN_SIZES.items():
        part = _imagined(
            num_attention_heads=heads, joint_attention_dim=text, num_layers=double, num_single_layers=single
        )
        plan_transformer(part)
        painting = {name: shape for name, shape in shapes.items() if not name.startswith("model.")}
        if painting and painting.items() <= _layers(part).items():
            return KLEIN.format(size)
    return None


def family_by_shapes(shapes: Mapping[str, tuple[int, int]]) -> str | None:
    """A model that has these layers, though it may be a relative of the right one."""
    if klein := klein_by_shapes(shapes):
        return klein
    if is_flux1(shapes):
        return "FLUX.1"
    inner = {name: shape for name, shape in shapes.items() if name.startswith("model.layers.")}
    keys = (
        "hidden_size",
        "intermediate_size",
        "num_hidden_layers",
        "num_attention_heads",
        "num_key_value_heads",
        "head_dim",
    )
    fitting = []
    for name, sizes in _DECODER_SIZES.items():
        part = _imagined(model_type="llama", vocab_size=1, **dict(zip(keys, sizes, strict=True)))
        plan_decoder(part)
        if inner and inner.items() <= _layers(part).items():
            fitting.append(name)
    return " or ".join(fitting) or None


def _imagined(**config: object) -> Component:
    return Component("", LocalFiles(Path()), Config(config, "a known model"))


def _layers(part: Component) -> dict[str, tuple[int, ...]]:
    return {tensor.name.removesuffix(".weight"): tensor.shape for tensor in part.tensors}
