"""Fails unless the demo's two-step adapter brings two steps well closer to sixteen. `make record` runs it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import Flux2KleinPipeline
from numpy.typing import NDArray

DEMO = Path(__file__).parents[1] / "demo"
SUBJECTS = """apple avocado butterfly cactus cat dog fox frog ghost hamburger lion mushroom octopus owl panda penguin
pig robot rocket sailboat strawberry sunflower turtle whale"""
COLOURS = ("black", "blue", "green", "pink", "purple", "red", "white", "yellow")
# All of them, because in a small sample the few that settle on another pose outweigh the rest.
PROMPTS = [f"a {name} on a {colour} background" for colour in COLOURS for name in SUBJECTS.split()]
LARGEST_SHARE = 0.7


def paint(pipeline: Any, steps: int) -> NDArray[np.float32]:
    settings = {"max_sequence_length": 16, "text_encoder_out_layers": (1, 2), "guidance_scale": 1, "output_type": "np"}
    job = {"height": 64, "width": 64, "num_inference_steps": steps, "generator": torch.Generator().manual_seed(5)}
    # Small batches are faster, and draw the same noise.
    batches = [PROMPTS[start : start + 8] for start in range(0, len(PROMPTS), 8)]
    return np.concatenate([pipeline(prompt=batch, **job, **settings)[0] for batch in batches])


def main() -> None:
    pipeline = Flux2KleinPipeline.from_pretrained(DEMO / "emoji-painter", dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    many, hasty = paint(pipeline, 16), paint(pipeline, 2)
    pipeline.load_lora_weights(DEMO / "2step")
    share = np.square(paint(pipeline, 2) - many).mean() / np.square(hasty - many).mean()
    print(f"Two steps with the adapter have {share:.3f} of the base's squared error. The limit is {LARGEST_SHARE}.")
    raise SystemExit(0 if share < LARGEST_SHARE else 1)


if __name__ == "__main__":
    main()
