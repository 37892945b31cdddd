"""An adapter, whoever trained it."""

from dataclasses import dataclass

import numpy as np

from ..config import Config
from ..weights.lowrank import Factors
from ..weights.tensor import Tensor


@dataclass(frozen=True)
class Pair:
    """The update `scale * up @ down`."""

    down: Tensor
    up: Tensor
    scale: float


@dataclass(frozen=True)
class Layer:
    pair: Pair

    @property
    def shape(self) -> tuple[int, int]:
        return self.pair.up.shape[0], self.pair.down.shape[1]

    def factors(self) -> Factors:
        down = self.pair.down.read()
        return Factors(self.pair.up.read(), down, np.full(len(down), self.pair.scale))


@dataclass(frozen=True)
class Adapter:
    label: str
    dialect: str
    layers: dict[str, Layer]
    """By the module's name in diffusers or transformers."""
    scale_origin: str
    recorded_base: str | None
    config: Config | None
    """The LoRA settings that were saved with it."""
    native_to: str | None
    """PEFT or diffusers, where it is exactly as that library saves it."""
