"""What a family provides for calibration: upstream's networks, and forward passes like those that visitors make."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..bases.checkpoint import Checkpoint

MAX_TOKENS = 2**15
"""In all of a runner's passes together, whose hidden states are held at once."""

Job = Callable[[], list[Any]]
"""Returns the inputs of some forward passes, as tensors and plain values."""


@dataclass(frozen=True)
class CalibrationContext:
    checkpoint: Checkpoint
    tokenizer: Any
    settings: Mapping[str, Any]
    """Those of the site that its task passes on."""
    device: torch.device


class CalibrationRunner(ABC):
    networks: Mapping[str, Any]
    """By their tensors' prefix. They are made with no weights."""

    def __init__(self, parts: CalibrationContext) -> None:
        self.parts = parts

    def config(self, name: str) -> dict[str, Any]:
        return dict(self.parts.checkpoint.configs[name].data)

    @abstractmethod
    def jobs(self, examples: Sequence[Any]) -> Sequence[Job]:
        """Those in which the model does its work on the task's examples."""

    @abstractmethod
    def run(self, recorded: Any) -> torch.Tensor:
        """One forward pass, which calls each block once and keeps no cache."""

    def random_gradient(self, output: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """Turns white noise into a gradient whose covariance is the loss's curvature. This is for KL of logits."""
        shares = output.softmax(-1)
        noise *= shares.sqrt()
        return noise.sub_(shares.mul_(noise.sum(-1, keepdim=True)))
