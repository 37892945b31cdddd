"""Trains the VAE, and encodes every training picture with it."""

from typing import Any

import torch
from diffusers import AutoencoderKLFlux2
from fitting import fit
from pictures import SIDE, STYLES, pictures
from torch.nn import functional

STACKS = ((), *((style,) for style in STYLES), STYLES)
STEPS, BATCH = 5000, 8


def train_vae() -> Any:
    torch.manual_seed(0)
    vae = AutoencoderKLFlux2(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 32, 32),
        decoder_block_out_channels=(16, 32, 64),
        layers_per_block=1,
        latent_channels=8,
        norm_num_groups=4,
        sample_size=SIDE,
    ).to(memory_format=torch.channels_last)
    data = torch.cat([pictures(styles).flatten(0, 2) for styles in ((), *STACKS)])

    def loss() -> torch.Tensor:
        wanted = data[torch.randint(len(data), (BATCH,))].contiguous(memory_format=torch.channels_last)
        latents = vae.encode(wanted).latent_dist.mode().float()
        # The noise teaches the decoder to forgive the transformer's small mistakes.
        noisy = latents + 0.25 * torch.rand(BATCH, 1, 1, 1) * torch.randn_like(latents)
        error = vae.decode(noisy).sample.float() - wanted
        total: torch.Tensor = error.abs().mean() + 2 * error.square().mean() + 0.01 * latents.square().mean()
        return total

    fit("vae", dict(vae.named_parameters()), loss, STEPS, 3e-3)
    vae.half().float().eval().requires_grad_(False)
    plain = _patches(vae, pictures())
    vae.bn.running_mean.copy_(plain.mean((0, 1, 2, 3)))
    # One spread for all channels, so that those that carry little stay small.
    vae.bn.running_var.fill_((plain - vae.bn.running_mean).var())
    return vae.half().float()


def _patches(vae: Any, images: torch.Tensor) -> torch.Tensor:
    latents = torch.cat([vae.encode(batch).latent_dist.mode() for batch in torch.split(images.flatten(0, 2), 32)])
    return torch.unflatten(functional.pixel_unshuffle(latents, 2).flatten(2).mT, 0, images.shape[:3])


def tokens_of(vae: Any, styles: tuple[str, ...]) -> torch.Tensor:
    """[subjects, backgrounds, poses, tokens, channels], as the transformer sees them."""
    spread = (vae.bn.running_var + vae.config.batch_norm_eps).sqrt()
    tokens: torch.Tensor = (_patches(vae, pictures(styles)) - vae.bn.running_mean) / spread
    return tokens
