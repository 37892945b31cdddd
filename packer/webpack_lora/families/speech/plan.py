"""The parts of a plan that Whisper and Qwen3-ASR have in common."""

from typing import Any

from ...bases.component import MAX_LAYERS, Component
from ...support.config import Config
from ...support.files import Files

SAMPLE_RATE, HOP = 16000, 160
EXTRACTOR_CONFIG = "preprocessor_config.json"
_PROCESSOR_CONFIG = "processor_config.json"


def extractor_config(files: Files, bands: int) -> Config:
    """The feature extractor's settings. transformers 5 saves them inside the processor's."""
    processor = Config.read_if_there(files, _PROCESSOR_CONFIG)
    nested = processor.has("feature_extractor")
    config = processor.section("feature_extractor") if nested else Config.read_if_there(files, EXTRACTOR_CONFIG)
    fixed = {"feature_size": bands, "sampling_rate": SAMPLE_RATE, "hop_length": HOP, "n_fft": 400}
    for key, value in (fixed | {"dither": 0, "padding_value": 0}).items():
        if config.number(key, value) != value:
            config.unsupported(key)
    config.require_one_of("do_normalize", False)
    config.require_one_of("padding_side", "right")
    # The oldest files list the mel filters, which transformers computes again.
    return Config({key: value for key, value in config.data.items() if key != "mel_filters"} | fixed, config.label)


def plan_attention(part: Component, name: str, width: int, projections: str, *, key_bias: bool) -> None:
    for each in projections.split():
        part.linear(f"{name}.{each}_proj", width, width, bias=key_bias or each != "k")


def plan_mlp(part: Component, layer: str, width: int, hidden: int) -> None:
    part.layer_norm(f"{layer}.final_layer_norm", width)
    part.linear(f"{layer}.fc1", hidden, width, bias=True)
    part.linear(f"{layer}.fc2", width, hidden, bias=True)


def head_count(config: Config, key: str, width: int, default: int) -> int:
    heads = config.integer(key, default)
    return heads if width % heads == 0 else config.wrong(key, f"a divisor of {width}")


def plan_encoder_layers(
    part: Component, config: Config, name: str, defaults: dict[str, int], *, key_bias: bool
) -> dict[str, Any]:
    """Returns how many `layers` and `heads` there are."""
    config.require_one_of("activation_function", "gelu")
    config.require_one_of("scale_embedding", False)
    width, hidden = (config.integer(key, defaults[key]) for key in ("d_model", "encoder_ffn_dim"))
    layers = config.integer("encoder_layers", defaults["encoder_layers"], most=MAX_LAYERS)
    for layer in (f"{name}.layers.{i}" for i in range(layers)):
        part.layer_norm(f"{layer}.self_attn_layer_norm", width)
        plan_attention(part, f"{layer}.self_attn", width, "q k v out", key_bias=key_bias)
        plan_mlp(part, layer, width, hidden)
    heads = head_count(config, "encoder_attention_heads", width, defaults["encoder_attention_heads"])
    return {"layers": layers, "heads": heads}
