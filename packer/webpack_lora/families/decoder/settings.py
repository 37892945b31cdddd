"""A language model's config, with the defaults of its class in transformers."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...support.config import Config
from ...support.errors import InputError

FULL, SLIDING = "full_attention", "sliding_attention"


class Settings(Config):
    def __init__(self, config: Config, defaults: Mapping[str, object]) -> None:
        """The defaults stay out of `data`, so that the oracle takes transformers' own."""
        super().__init__(config.data, config.label)
        self._defaults = defaults

    def _value(self, key: str, default: object) -> Any:
        return super()._value(key, default if key in self.data else self._defaults.get(key, default))

    def optional_integer(self, key: str) -> int | None:
        """For a setting whose null means that there is none."""
        return self.integer(key) if self.data.get(key, self._defaults.get(key)) is not None else None

    def layer_types(self, usual: Sequence[str], *implemented: str) -> list[str]:
        """`usual` is what transformers takes where the config lists none."""
        types = self.texts("layer_types") or list(usual)
        if len(types) != len(usual):
            self.wrong("layer_types", f"a list of {len(usual)}, one for each layer")
        if not set(types) <= set(implemented):
            self.unsupported("layer_types")
        return types


def refuse_quantised(config: Config) -> None:
    if config.has("quantization_config"):
        raise InputError(
            f"{config.label} has a quantization_config, and only float weights can be packed.\n"
            "Name the float model that it was made from with --base."
        )


def every_nth(count: int, interval: int, others: str) -> list[str]:
    """Layer types of which the last in each `interval` is full attention."""
    return [others if (i + 1) % interval else FULL for i in range(count)]
