"""The training loop of every stage."""

import random
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

CHECKPOINTS = Path(__file__).parent / "checkpoints"
_STEPS_BETWEEN_CHECKPOINTS = 100


def _as_matrix(weight: torch.Tensor) -> torch.Tensor:
    """A view, since convolutions are kept channels last."""
    return weight.permute(0, 2, 3, 1).flatten(1) if weight.ndim == 4 else weight


def fit(
    stage: str, weights: Mapping[str, torch.Tensor], loss: Callable[[], torch.Tensor], steps: int, rate: float
) -> None:
    """Goes on from the stage's checkpoint, if it has one. Muon, for the matrices, needs far fewer steps than Adam."""
    views = {name: _as_matrix(weight.detach()) for name, weight in weights.items()}
    matrices = {name for name, view in views.items() if view.ndim == 2 and "embed_tokens" not in name}
    muon = torch.optim.Muon(
        [views[name] for name in sorted(matrices)], weight_decay=0.01, adjust_lr_fn="match_rms_adamw"
    )
    optimisers: list[torch.optim.Optimizer] = [muon]
    if others := [view for name, view in views.items() if name not in matrices]:
        optimisers.append(torch.optim.Adam(others, betas=(0.9, 0.99)))

    path, done = CHECKPOINTS / f"{stage}.pt", 0
    CHECKPOINTS.mkdir(exist_ok=True)
    if path.exists():
        done, saved, states = torch.load(path)
        for name, view in views.items():
            view.copy_(saved[name])
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict(state)

    losses, start = [], time.monotonic()
    for step in range(done, steps):
        random.seed(f"{stage} {step}")
        torch.manual_seed(random.getrandbits(32))
        with torch.autocast("cpu", torch.bfloat16):
            value = loss()
        gradients = torch.autograd.grad(value, list(weights.values()), allow_unused=True)
        for view, gradient in zip(views.values(), gradients, strict=True):
            view.grad = None if gradient is None else _as_matrix(gradient)
        torch.nn.utils.clip_grad_norm_(views.values(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1, (steps - step) / (0.6 * steps))
            optimiser.step()
        losses.append(value.item())
        if (step + 1) % _STEPS_BETWEEN_CHECKPOINTS == 0 or step + 1 == steps:
            torch.save((step + 1, views, [each.state_dict() for each in optimisers]), path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
            seconds = time.monotonic() - start
            print(
                f"{stage}: step {step + 1} of {steps}, loss {sum(losses) / len(losses):.4f}, {seconds:.0f} s",
                flush=True,
            )
            losses = []
