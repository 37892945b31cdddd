"""Trains the two styles, and distils sixteen steps into two."""

import random
from collections.abc import Collection, Mapping
from itertools import pairwise

import torch
from autoencoder import STACKS
from fitting import CHECKPOINTS, fit
from painter import CHANNELS, GRID, Painter
from peft import LoraConfig
from pictures import BACKGROUNDS, KEPT_SUBJECTS, STYLES
from prompts import prompt_for

TWO_STEP = "2step"
MANY_STEPS = 16
STYLE_STEPS, TWO_STEP_STEPS, JOINT_STEPS, BATCH = 1300, 1400, 600, 32
TEACHER_BATCHES, JOINT_TEACHER_BATCHES = 300, 200
# With their names in kohya's files.
STYLE_LAYERS = {
    "x_embedder": "img_in",
    "transformer_blocks.0.attn.to_out.0": "double_blocks_0_img_attn_proj",
    "transformer_blocks.0.ff.linear_in": "double_blocks_0_img_mlp_0",
    "transformer_blocks.0.ff.linear_out": "double_blocks_0_img_mlp_2",
    **{f"single_transformer_blocks.{i}.attn.to_qkv_mlp_proj": f"single_blocks_{i}_linear1" for i in range(4)},
    **{f"single_transformer_blocks.{i}.attn.to_out": f"single_blocks_{i}_linear2" for i in range(4)},
    "proj_out": "final_layer_linear",
}

Lesson = tuple[tuple[str, ...], list[str], torch.Tensor, torch.Tensor, torch.Tensor]
"""Styles, prompts, and the teacher's latents at the start, where two steps would pause, and at the end."""


def _weights_of(painter: Painter, names: Collection[str]) -> dict[str, torch.Tensor]:
    return {key: weight for key, weight in painter.transformer.named_parameters() if set(key.split(".")) & set(names)}


def use(painter: Painter, names: Collection[str], trained: Mapping[str, torch.Tensor] | None = None) -> None:
    painter.transformer.set_adapter(list(names))
    painter.transformer.requires_grad_(False)
    for weight in (trained or {}).values():
        weight.requires_grad_()


def train_styles(painter: Painter, tokens: Mapping[tuple[str, ...], torch.Tensor]) -> None:
    """Each alone and both together, so that they stack."""
    for style in STYLES:
        painter.transformer.add_adapter(LoraConfig(r=16, lora_alpha=32, target_modules=list(STYLE_LAYERS)), style)
    weights = _weights_of(painter, STYLES)

    def loss() -> torch.Tensor:
        styles = random.choice(STACKS[1:])
        use(painter, styles, weights)
        return painter.flow_loss(tokens[styles], BATCH, styles)

    fit("styles", weights, loss, STYLE_STEPS, 2e-3)


def _lesson(painter: Painter, pause: float) -> Lesson:
    styles = random.choice(((), *STACKS))
    use(painter, styles)
    wishes = [(random.choice(KEPT_SUBJECTS), random.randrange(len(BACKGROUNDS))) for _ in range(BATCH)]
    prompts = [prompt_for(*wish, styles) for wish in wishes]
    text, sigmas = painter.encode(prompts), painter.sigmas(MANY_STEPS)
    latents = noise = paused = torch.randn(BATCH, GRID**2, CHANNELS)
    for sigma, following in pairwise(sigmas):
        flow = painter.velocity(latents, sigma, text)
        if following < pause <= sigma:
            paused = latents + (pause - sigma) * flow
        latents = latents + (following - sigma) * flow
    return styles, prompts, noise, paused, latents


def _lessons(painter: Painter, stage: str, count: int) -> list[Lesson]:
    path, pause = CHECKPOINTS / f"{stage} lessons.pt", float(painter.sigmas(2)[1])
    if not path.exists():
        random.seed(path.stem)
        torch.manual_seed(random.getrandbits(32))
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            torch.save([_lesson(painter, pause) for _ in range(count)], path)
    lessons: list[Lesson] = torch.load(path)
    return lessons


def train_two_steps(painter: Painter) -> None:
    """Each step learns its own part of the teacher's path."""
    start, pause, _ = painter.sigmas(2)
    lessons = _lessons(painter, TWO_STEP, TEACHER_BATCHES)
    layers = [
        name
        for name, module in painter.transformer.named_modules()
        if hasattr(module, "in_features") and ".lora_" not in name and not name.endswith(".base_layer")
    ]
    painter.transformer.add_adapter(LoraConfig(r=32, lora_alpha=32, target_modules=layers), TWO_STEP)
    weights = _weights_of(painter, [TWO_STEP])

    def loss() -> torch.Tensor:
        styles, prompts, noise, paused, end = random.choice(lessons)
        use(painter, [TWO_STEP, *styles], weights)
        text = painter.encode(prompts)
        own = noise + (pause - start) * painter.velocity(noise, start, text)
        # The second step starts between the teacher's point and its own, and so learns to mend the first's mistakes.
        between = torch.lerp(paused, own.detach(), torch.rand(BATCH, 1, 1))
        painted = between - pause * painter.velocity(between, pause, text)
        total: torch.Tensor = ((own - paused) / (start - pause)).square().mean() + (painted - end).square().mean()
        return total

    fit(TWO_STEP, weights, loss, TWO_STEP_STEPS, 1.5e-3)


def join_two_steps(painter: Painter) -> None:
    """Only the end counts now, so the first step may leave the teacher's path where that helps the second."""
    start, pause, _ = painter.sigmas(2)
    lessons, weights = _lessons(painter, "joint", JOINT_TEACHER_BATCHES), _weights_of(painter, [TWO_STEP])

    def loss() -> torch.Tensor:
        styles, prompts, noise, _, end = random.choice(lessons)
        use(painter, [TWO_STEP, *styles], weights)
        text = painter.encode(prompts)
        own = noise + (pause - start) * painter.velocity(noise, start, text)
        painted: torch.Tensor = own - pause * painter.velocity(own, pause, text)
        return (painted - end).square().mean()

    fit("joint", weights, loss, JOINT_STEPS, 5e-4)
