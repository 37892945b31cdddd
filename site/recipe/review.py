"""Measures the demo's model in diffusers, on seeds that training never used, and draws a sheet of its pictures."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from adapters import MANY_STEPS, TWO_STEP
from diffusers import Flux2KleinPipeline
from painter import TEXT_LAYERS
from pictures import BACKGROUNDS, KEPT_SUBJECTS, SIDE, STYLES, SUBJECTS, pictures
from PIL import Image
from prompts import PROMPT_LENGTH
from train import DEMO, MODEL
from webpack_lora.packing.pack import pack
from webpack_lora.packing.unpack import unpack

SHEET = DEMO.parent.parent / "docs" / "samples.png"
WISHES = [(subject, background) for background in range(len(BACKGROUNDS)) for subject in KEPT_SUBJECTS]


def paint(pipeline: Any, adapters: Sequence[str], steps: int) -> torch.Tensor:
    """Every subject on every background, each from its own noise. From 0 to 1."""
    names = [TWO_STEP, *STYLES]
    pipeline.set_adapters(names, [float(name in adapters) for name in names])
    prompts = [f"a {list(SUBJECTS)[subject]} on a {list(BACKGROUNDS)[behind]} background" for subject, behind in WISHES]
    settings = {"max_sequence_length": PROMPT_LENGTH, "text_encoder_out_layers": TEXT_LAYERS, "guidance_scale": 1}
    settings |= {"height": SIDE, "width": SIDE, "num_inference_steps": steps}
    painted: torch.Tensor = pipeline(
        prompt=prompts, generator=torch.Generator().manual_seed(0), output_type="pt", **settings
    ).images
    return painted


def show_likeness(label: str, painted: torch.Tensor, styles: Sequence[str]) -> None:
    known = pictures(styles) / 2 + 0.5
    nearest = torch.cdist(painted.flatten(1), known.flatten(0, 2).flatten(1)).argmin(1)
    subjects, backgrounds, poses = torch.unravel_index(nearest, known.shape[:3])
    right = (torch.stack([subjects, backgrounds], 1) == torch.tensor(WISHES)).float().mean(0)
    print(
        f"{label}: the nearest training picture has the subject in {right[0]:.0%} and the background in "
        f"{right[1]:.0%}, at {psnr(painted, known.flatten(0, 2)[nearest]):.1f} dB, in poses {poses.bincount().tolist()}"
    )


def psnr(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    return float(-10 * (ours - theirs).square().mean().log10())


def main() -> None:
    pipeline = Flux2KleinPipeline.from_pretrained(MODEL, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    with tempfile.TemporaryDirectory() as scratch:
        # diffusers does not read all of kohya's names.
        sepia = unpack(pack(DEMO / "sepia.safetensors", out=Path(scratch, "packed")).out, out=Path(scratch, "sepia"))
        for folder in (DEMO / TWO_STEP, DEMO / "sunburst", sepia.out):
            pipeline.load_lora_weights(folder, adapter_name=folder.name)

    many, hasty = paint(pipeline, [], MANY_STEPS), paint(pipeline, [], 2)
    show_likeness(f"The base, {MANY_STEPS} steps", many, ())
    rows = [many, hasty]
    for styles in ((), *((style,) for style in STYLES), STYLES):
        rows.append(paint(pipeline, [TWO_STEP, *styles], 2))
        show_likeness(" + ".join([TWO_STEP, *styles]), rows[-1], styles)
    print(
        f"Two steps against {MANY_STEPS}: {psnr(hasty, many):.1f} dB, and with {TWO_STEP} {psnr(rows[2], many):.1f} dB"
    )

    shown = [WISHES.index((subject, i % len(BACKGROUNDS))) for i, subject in enumerate(KEPT_SUBJECTS[::2])]
    sheet = torch.stack(rows)[:, shown].permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
    Image.fromarray((sheet * 255).round().byte().numpy()).save(SHEET, optimize=True)


if __name__ == "__main__":
    main()
