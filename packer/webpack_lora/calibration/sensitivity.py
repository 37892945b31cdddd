"""How much each layer's error matters to the model's output, from one backward pass for each forward pass."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, TypedDict

import torch
from torch.utils.checkpoint import checkpoint

from ..oracle.calibration import CalibrationRunner
from .lockstep import intercepted
from .matrices import Matrices


class Sensitivity(TypedDict):
    """Of one layer in one pass."""

    by_token: torch.Tensor
    """The squared gradient at its output."""
    by_row: torch.Tensor
    """The loss that an error of 1 in each value of a row would cause."""


def measure(
    runner: CalibrationRunner,
    recorded: Any,
    matrices: Matrices,
    names: Collection[str],
    blocks: Mapping[str, Any],
    seed: int,
) -> dict[str, Sensitivity]:
    found: dict[str, Sensitivity] = {}
    # No weight needs a gradient, so this is what makes PyTorch record the pass.
    zero = torch.zeros((), device=runner.parts.device, requires_grad=True)

    def note(name: str, energies: torch.Tensor, gradient: torch.Tensor) -> None:
        squares = gradient.reshape(len(energies), -1).square()
        found[name] = {"by_token": squares.sum(1).cpu(), "by_row": (energies @ squares).cpu()}

    def listen(name: str, given: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
        output = output if output.requires_grad else output + zero
        output.register_hook(partial(note, name, given.detach().square().sum(-1).flatten()))
        return output

    with (
        matrices.listening(names, listen),
        # A block runs again on the way back, so its weights and activations are not held until then.
        intercepted(blocks, lambda name, call: checkpoint(call, use_reentrant=False)),
        torch.enable_grad(),
    ):
        output = runner.run(recorded)
        noise = torch.randn(output.shape, generator=torch.Generator().manual_seed(seed)).to(output.device)
        output.backward(runner.random_gradient(output.detach(), noise))
    return found
