"""Trains the demo's model and adapters into site/demo. Run `make train`; it goes on from its checkpoints."""

from pathlib import Path
from typing import Any

import torch
from adapters import STYLE_LAYERS, TWO_STEP, join_two_steps, train_styles, train_two_steps
from autoencoder import STACKS, tokens_of, train_vae
from diffusers import Flux2KleinPipeline
from painter import Painter, train_painter
from peft import get_peft_model_state_dict
from prompts import TRIGGERS
from safetensors.torch import save_file

DEMO = Path(__file__).parent.parent / "demo"
MODEL = DEMO / "emoji-painter"


def factors(painter: Painter, name: str) -> dict[str, Any]:
    return {key: value.half() for key, value in get_peft_model_state_dict(painter.transformer, None, name).items()}


def save_for_diffusers(painter: Painter, name: str) -> None:
    Flux2KleinPipeline.save_lora_weights(
        DEMO / name,
        transformer_lora_layers=factors(painter, name),
        transformer_lora_adapter_metadata=painter.transformer.peft_config[name].to_dict(),
    )


def save_as_kohya(painter: Painter, name: str, description: str) -> None:
    trained, tensors = factors(painter, name), {}
    for ours, theirs in STYLE_LAYERS.items():
        tensors[f"lora_unet_{theirs}.lora_down.weight"] = trained[f"{ours}.lora_A.weight"]
        tensors[f"lora_unet_{theirs}.lora_up.weight"] = trained[f"{ours}.lora_B.weight"]
        tensors[f"lora_unet_{theirs}.alpha"] = torch.tensor(painter.transformer.peft_config[name].lora_alpha).half()
    about = {"description": description, "trigger_phrase": TRIGGERS[name], "license": "mit"}
    save_file(tensors, DEMO / f"{name}.safetensors", {f"modelspec.{key}": value for key, value in about.items()})


def main() -> None:
    vae = train_vae()
    tokens = {styles: tokens_of(vae, styles) for styles in STACKS}
    painter = train_painter(vae, tokens[()])
    painter.pipeline.to(torch.float16).save_pretrained(MODEL)
    painter.pipeline.to(torch.float32)

    train_styles(painter, tokens)
    save_for_diffusers(painter, "sunburst")
    save_as_kohya(painter, "sepia", "Brown ink on old paper.")
    train_two_steps(painter)
    join_two_steps(painter)
    save_for_diffusers(painter, TWO_STEP)


if __name__ == "__main__":
    # Flash attention's backward pass is slow on a CPU at these sizes.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        main()
