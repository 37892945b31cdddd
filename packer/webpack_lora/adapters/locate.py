"""Finds the weights file in what a user pointed at."""

from ..errors import InputError, a_few
from ..files import Files

STANDARD_NAMES = ("adapter_model.safetensors", "pytorch_lora_weights.safetensors")
PEFT_CONFIG = "adapter_config.json"


def locate_weights(files: Files, chosen: str | None) -> str:
    if chosen and chosen != PEFT_CONFIG:
        return chosen
    names = files.names()
    candidates = [name for name in STANDARD_NAMES if name in names][:1]
    candidates = candidates or [name for name in names if name.endswith(".safetensors")]
    if len(candidates) > 1:
        raise InputError(f"{files.label()} holds several weights files: {a_few(candidates, 12)}.\nName one of them.")
    if not candidates:
        raise InputError(
            f"{files.label()} holds no adapter.\nExpected {' or '.join(STANDARD_NAMES)}, or another .safetensors file."
        )
    return candidates[0]
