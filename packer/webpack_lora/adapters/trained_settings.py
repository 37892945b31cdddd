"""How the prompts were encoded while webpack-lora trained an adapter. Under other settings it paints otherwise."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..support.progress import log
from .source import AdapterSource


def trained_prompt_length(adapters: Sequence[AdapterSource], usual: int) -> int:
    """Returns that of the first adapter that records one."""
    recorded = (each.trained_settings for each in adapters)
    length = next((each.integer("prompt_length") for each in recorded if each.has("prompt_length")), usual)
    if length != usual:
        log.info("Prompt length: %d tokens, as in training. --prompt-length gives another.", length)
    return length


def warn_of_other_settings(adapters: Sequence[AdapterSource], settings: Mapping[str, Any]) -> None:
    for adapter in adapters:
        recorded = adapter.trained_settings
        for key in filter(recorded.has, settings):
            trained, used = _as_flag(recorded.data[key]), _as_flag(settings[key])
            if trained != used:
                flag = f"--{key.replace('_', '-')}"
                log.warning("%s was trained with %s %s, and this site has %s.", adapter.label, flag, trained, used)


def _as_flag(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
