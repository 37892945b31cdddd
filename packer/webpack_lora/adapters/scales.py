"""The scale of each pair: from --alpha, else the block file, an alpha tensor or the trainer's settings, else 1."""

import math
import re
from dataclasses import dataclass, field

from ..formats.lora_i8 import block_ranks
from ..support.config import Config
from ..support.errors import InputError

UNSTATED = "no stated alpha"
FULL_FACTORS = "LoKr's full factors"


@dataclass(frozen=True)
class Scales:
    config: Config | None = None
    """The trainer's settings, under PEFT's keys."""
    block_file: Config | None = None
    alpha: float | None = None
    """The user's."""
    given: dict[str, set[float]] = field(default_factory=dict)
    """The scales so far, by where they came from."""

    @property
    def fused_parts(self) -> list[bool]:
        if not self.config or not self.config.data.get("enable_lora"):
            return []
        parts = self.config.data["enable_lora"]
        if not isinstance(parts, list):
            self.config.wrong("enable_lora", "a list")
        return [Config({"enable_lora": part}, self.config.label).flag("enable_lora") for part in parts]

    def blocks(self, module: str, rank: int | None, stored_alpha: float | None) -> list[tuple[slice, float]]:
        """The slices of the rank axis that have scales of their own."""
        if not self.block_file or not self.block_file.has(module):
            assert rank is not None
            return [(slice(0, rank), self.of(module, rank, stored_alpha))]
        found, start = [], 0
        for width, block in zip(
            block_ranks(self.block_file, module, rank), self.block_file.sections(module), strict=True
        ):
            divisor = block.integer("rank", width)
            alpha, origin = (
                (self.alpha, "--alpha") if self.alpha else (block.number("alpha", divisor), self.block_file.label)
            )
            found.append((slice(start, start + width), self._from(origin, alpha / divisor)))
            start += width
        return found

    def of(self, module: str, rank: int, stored_alpha: float | None = None) -> float:
        config = self.config
        divisor = math.sqrt(rank) if config and config.flag("use_rslora") else rank
        if self.alpha is not None:
            return self._from("--alpha", self.alpha / divisor)
        if stored_alpha is not None:
            if not math.isfinite(stored_alpha):
                raise InputError(
                    f"The alpha of {module} is {stored_alpha}.\nGive the one that it was trained with as --alpha."
                )
            return self._from("the file's alpha tensors", stored_alpha / rank)
        if config is None:
            return self._from(UNSTATED, 1.0)
        if config.has("scale"):
            return self._from(config.label, config.number("scale"))
        declared = _for_module(config, "rank_pattern", module, config.integer("r", rank))
        if declared != rank:
            raise InputError(
                f"{config.label} gives {module} rank {declared:g}, but its tensors have rank {rank}.\n"
                "The settings belong to other weights. Use the right ones, or give --alpha."
            )
        alpha = config.number("alpha" if config.has("alpha") and not config.has("lora_alpha") else "lora_alpha")
        return self._from(config.label, _for_module(config, "alpha_pattern", module, alpha) / divisor)

    @property
    def is_adalora(self) -> bool:
        return self.config is not None and self.config.text("peft_type", "") == "ADALORA"

    def of_adalora(self) -> float:
        """It divides by the rank that it began with, however far a layer has been pruned."""
        assert self.config is not None
        rank = self.config.integer("init_r")
        if self.alpha is not None:
            return self._from("--alpha", self.alpha / rank)
        alpha = self.config.number("lora_alpha")
        return self._from(self.config.label, alpha / rank if alpha > 0 else 1.0)

    def of_product(self, module: str, inner_rank: int | None, stored_alpha: float | None) -> float:
        """LoKr and LoHa. With no decomposed factor LyCORIS ignores alpha, and PEFT does not."""
        if self.config and self.config.text("peft_type", "") in ("LOKR", "LOHA"):
            return self.of(module, int(_for_module(self.config, "rank_pattern", module, self.config.integer("r"))))
        return self.of(module, inner_rank, stored_alpha) if inner_rank else self._from(FULL_FACTORS, 1.0)

    def _from(self, origin: str, scale: float) -> float:
        self.given.setdefault(origin, set()).add(scale)
        return scale


def _for_module(config: Config, key: str, module: str, default: float) -> float:
    patterns = config.section(key)
    return next((patterns.number(each) for each in patterns.data if matches(patterns, each, module)), default)


def matches(patterns: Config, pattern: str, module: str) -> bool:
    """As PEFT matches the keys of rank_pattern and alpha_pattern."""
    try:
        return re.match(rf"(.*\.)?({pattern})$", module) is not None
    except re.error as error:
        raise InputError(f"{patterns.label} has a key that is not a regular expression: {pattern!r}.") from error
