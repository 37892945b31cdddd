"""The scale of each pair, by PEFT's rules."""

import math
import re
from dataclasses import dataclass

from ..config import Config
from ..errors import InputError

# Options under which the update is not `scale * B @ A` on the stated base.
_UNSUPPORTED = (
    "use_dora",
    "lora_bias",
    "use_qalora",
    "alora_invocation_tokens",
    "layer_replication",
    "target_parameters",
)


@dataclass(frozen=True)
class Scales:
    config: Config | None
    alpha: float | None
    """Overrides the config's."""

    def __post_init__(self) -> None:
        if self.config is None:
            return
        self.config.only("peft_type", "LORA")
        self.config.only("init_lora_weights", True, False, "gaussian", "eva", "orthogonal")
        for key in _UNSUPPORTED:
            self.config.only(key, False, [])

    @property
    def origin(self) -> str:
        if self.alpha is not None:
            return "--alpha"
        return self.config.label if self.config else "nothing in the file, so it is 1"

    def of(self, layer: str, rank: int) -> float:
        config = self.config
        if config is None:
            return 1.0 if self.alpha is None else self.alpha / rank
        declared = _for_layer(config, "rank_pattern", layer, config.integer("r", rank))
        if declared != rank:
            raise InputError(
                f"{config.label} gives {layer} rank {declared:g}, but its tensors have rank {rank}.\n"
                "The config belongs to other weights."
            )
        alpha = _for_layer(config, "alpha_pattern", layer, config.number("lora_alpha", 8))
        return (alpha if self.alpha is None else self.alpha) / (math.sqrt(rank) if config.flag("use_rslora") else rank)


def _for_layer(config: Config, key: str, layer: str, default: float) -> float:
    patterns = config.section(key)
    for pattern in patterns.data:
        try:
            if re.match(rf"(.*\.)?({pattern})$", layer):
                return patterns.number(pattern)
        except re.error as error:
            raise InputError(f"{patterns.label} has a key that is not a regular expression: {pattern!r}.") from error
    return default
