"""One file that adapts both klein's transformer and its text encoder. test_z_image.py has a stack of two."""

import numpy as np
import torch
from peft import LoraConfig
from PIL import Image
from support import models
from support.trainers import save
from support.zoo import PROMPT_LENGTH
from webpack_lora import build, verify


def test_it_paints_what_the_pipeline_that_was_trained_does(cli, zoo, tmp_path):
    pipeline, tensors = models.klein("even"), {}
    for name, targets in (("transformer", ["to_q"]), ("text_encoder", ["v_proj", "down_proj"])):
        network = getattr(pipeline, name)
        network.add_adapter(LoraConfig(r=4, lora_alpha=4, target_modules=targets))
        models.train_at_random(network, 0, size=1)
        tensors |= {f"{name}.{key}": value.detach() for key, value in network.named_parameters() if ".lora_" in key}
    file = save(tmp_path / "both.safetensors", tensors)
    site = build(file, base=zoo.klein("even"), steps=2, prompt_length=PROMPT_LENGTH).out
    assert {check.status for check in verify(site).checks} == {"passed"}

    def distance():
        options = {"max_sequence_length": PROMPT_LENGTH, "text_encoder_out_layers": (1, 2, 3), "num_inference_steps": 2}
        generator = torch.Generator().manual_seed(0)
        [expected] = pipeline(prompt="a fox", width=32, height=32, generator=generator, **options).images
        return np.abs(np.asarray(Image.open("picture.png"), float) - np.asarray(expected)).mean()

    cli("run", "--prompt", "a fox").succeeded()
    with_both = distance()
    pipeline.text_encoder.disable_adapters()
    assert 3 * with_both < distance()
