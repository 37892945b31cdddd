"""Z-Image trains as it does in diffusers' DreamBooth script, from the same factors on the same dequantised base."""

import pytest
import torch
from support import models, z_image
from support.pictures import noise
from training.test_against_pytorch import TRAIN, assert_alike, seed_for
from webpack_lora import build

from bench.training.reference import dequantised, train_in_pytorch, with_adapter


def flow_matching_loss(pipeline, model, picture, caption, seed):
    """The script's loss with its default weighting, on the draws that the runtime makes."""
    vae, scheduler, generator = pipeline.vae, pipeline.scheduler, torch.Generator().manual_seed(seed)
    with torch.no_grad():
        text, _ = pipeline.encode_prompt(caption, do_classifier_free_guidance=False, max_sequence_length=96)
        [latents] = vae.encode(pipeline.image_processor.preprocess(picture)).latent_dist.mode()
    clean = ((latents - vae.config.shift_factor) * vae.config.scaling_factor)[:, None]
    index = int(torch.rand(1, generator=generator) * scheduler.config.num_train_timesteps)
    # The runtime draws its noise as tokens.
    drawn = torch.randn(clean.numel(), generator=generator).reshape(-1, 4 * len(clean))
    [drawn] = model.unpatchify([drawn], [clean.shape[1:]], 2, 1)
    sigma, time = scheduler.sigmas[index], (1000 - scheduler.timesteps[index, None]) / 1000
    [[predicted]] = model([(1 - sigma) * clean + sigma * drawn], time, text, return_dict=False)
    return torch.nn.functional.mse_loss(-predicted, drawn - clean)


@pytest.mark.parametrize(("shape", "tuning"), [("even", {}), ("odd", {"partBytes": 20_000})])
def test_every_linear_layer(js, zoo, shape, tuning):
    site = build(base=z_image.saved(zoo, shape), out=zoo.root / f"trained-z-{shape}-site").out
    pipeline, side = z_image.pipeline(shape), z_image.SHAPES[shape]["vae"]["sample_size"]
    examples = [(noise(side, side).rotate(90 * i), caption) for i, caption in enumerate(["a fox", "a blue fox, " * 9])]
    for i, (picture, _) in enumerate(examples):
        picture.save(zoo.root / f"z-{shape}-{i}.png")
    start = models.save_peft_adapter(zoo.root / f"start-z-{shape}", z_image.pipeline(shape).transformer, lora_alpha=6)
    pictures = [[f"z-{shape}-{i}.png", caption] for i, (_, caption) in enumerate(examples)]
    options = {"steps": 2, "batchSize": 2, "learningRate": 0.01, "seed": 5}
    found = js(
        TRAIN, site=site.name, start=start.name, options=options, pictures=pictures, tuning=tuning, tooLittle=3_500_000
    )

    dequantised(pipeline.text_encoder.base_model, site, "text_encoder.model.")
    for name in ("transformer", "vae"):
        dequantised(getattr(pipeline, name), site, f"{name}.")
    model = with_adapter(pipeline.transformer, start)

    def loss_at(step):
        return sum(flow_matching_loss(pipeline, model, *examples[i], seed_for(5, step, i)) for i in (0, 1)) / 2

    assert_alike(found, *train_in_pytorch(model, loss_at, 2, 0.01))
