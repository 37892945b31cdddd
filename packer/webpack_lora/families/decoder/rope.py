"""The rotary position embedding, as transformers' configs describe it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...formats.tensor import Floats
from ...support.config import Config

FIRST_RELEASE_TYPES = ("default", "linear", "llama3")
DEFAULT_TYPES = (*FIRST_RELEASE_TYPES, "yarn")
NO_ROTATION: dict[str, Any] = {"rope_frequencies": []}


@dataclass(frozen=True)
class _Rope:
    parameters: Config
    theta: float
    size: int
    """How many of a head's elements turn."""
    context: int
    trained_context: Callable[[], int]

    @property
    def periods(self) -> Floats:
        """Positions a radian, rounded to float32 where transformers rounds them."""
        exponents = np.arange(0, self.size, 2, dtype=np.float32) / np.float32(self.size)
        return (self.theta ** exponents.astype(np.float64)).astype(np.float32)

    @property
    def stretch(self) -> float:
        return self.parameters.positive("factor", self.context / self.trained_context())


def rope_parameters(config: Config) -> Config:
    return config.section("rope_scaling" if config.data.get("rope_scaling") else "rope_parameters")


def rope_type(parameters: Config, implemented: Sequence[str]) -> str:
    key = "rope_type" if parameters.has("rope_type") else "type"
    parameters.require_one_of(key, *implemented)
    return parameters.text(key, "default")


def plan_rope(config: Config, parameters: Config, kind: str, *, theta: float, size: int) -> dict[str, Any]:
    """The runtime's settings. `theta` counts where the parameters have none."""
    context, key = config.integer("max_position_embeddings"), "original_max_position_embeddings"

    def trained_context() -> int:
        return config.integer(key, parameters.integer(key, context))

    if size < 2 or size % 2:
        parameters.wrong("partial_rotary_factor", "such that an even number of a head's elements turn")
    rope = _Rope(parameters, parameters.positive("rope_theta", theta), size, context, trained_context)
    frequencies, more = _TYPES[kind](rope)
    return {"rope_frequencies": frequencies.tolist()} | {key: value for key, value in more.items() if value != 1}


_Planned = tuple[NDArray[np.floating], dict[str, Any]]


def _llama3(rope: _Rope) -> _Planned:
    parameters, frequencies = rope.parameters, 1 / rope.periods
    low, high = parameters.positive("low_freq_factor"), parameters.positive("high_freq_factor")
    if high <= low:
        parameters.wrong("high_freq_factor", "above low_freq_factor")
    turns = rope.trained_context() / (2 * math.pi / frequencies)
    unscaled = np.clip((turns - low) / (high - low), 0, 1)
    return (1 - unscaled) * frequencies / parameters.positive("factor") + unscaled * frequencies, {}


def _yarn(rope: _Rope) -> _Planned:
    parameters, stretch = rope.parameters, rope.stretch
    if rope.theta <= 1:
        parameters.wrong("rope_theta", "above 1")

    def pair_with(turns: float) -> float:
        """The one that turns this often in the trained context."""
        return rope.size * math.log(rope.trained_context() / (turns * 2 * math.pi)) / (2 * math.log(rope.theta))

    def growth(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(stretch, 1))

    first, last = pair_with(parameters.positive("beta_fast", 32)), pair_with(parameters.positive("beta_slow", 1))
    if parameters.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, rope.size - 1)
    ramp = np.clip((np.arange(rope.size // 2, dtype=np.float32) - first) / (last - first or 0.001), 0, 1)
    unscaled = 1 - ramp
    frequencies = 1 / (stretch * rope.periods) * (1 - unscaled) + 1 / rope.periods * unscaled
    weights = parameters.number("mscale", 0), parameters.number("mscale_all_dim", 0)
    default_scale = growth(weights[0]) / growth(weights[1]) if all(weights) else growth(1)
    return frequencies, {"rope_scale": parameters.positive("attention_factor", default_scale)}


def _long_rope(rope: _Rope) -> _Planned:
    parameters, trained = rope.parameters, rope.trained_context()

    def frequencies(key: str) -> NDArray[np.floating]:
        factors = parameters.data.get(key)
        listed = Config({str(i): each for i, each in enumerate(factors)} if isinstance(factors, list) else {}, key)
        if len(listed.data) != rope.size // 2:
            parameters.wrong(key, f"a list of {rope.size // 2} numbers")
        listed.label = f"{parameters.label}: {key}"
        return 1 / (np.array([listed.positive(i) for i in listed.data], np.float32) * rope.periods)

    default_scale = math.sqrt(1 + math.log(max(rope.stretch, 1)) / math.log(max(trained, 2)))
    return frequencies("short_factor"), {
        "rope_scale": parameters.positive("attention_factor", default_scale),
        "long_rope": {"after": trained, "frequencies": frequencies("long_factor").tolist()},
    }


def _proportional(rope: _Rope) -> _Planned:
    """Pairs are those of the whole head, and only the first of them turn."""
    turning = int(rope.parameters.positive("partial_rotary_factor", 1) * rope.size // 2)
    frequencies = 1 / rope.periods / rope.parameters.positive("factor", 1)
    frequencies[turning:] = 0
    return frequencies, {}


_TYPES: dict[str, Callable[[_Rope], _Planned]] = {
    "default": lambda rope: (1 / rope.periods, {}),
    "linear": lambda rope: (1 / rope.periods / rope.parameters.positive("factor"), {}),
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _long_rope,
    "proportional": _proportional,
}
