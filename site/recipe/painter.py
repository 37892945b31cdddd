"""The text encoder and the transformer, and their training by flow matching."""

import random
from collections.abc import Collection, Sequence
from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler, Flux2KleinPipeline, Flux2Transformer2DModel
from diffusers.pipelines.flux2.pipeline_flux2_klein import compute_empirical_mu
from fitting import fit
from pictures import KEPT_POSES, KEPT_SUBJECTS
from prompts import PROMPT_LENGTH, new_tokenizer, prompt_for
from transformers import Qwen3Config, Qwen3ForCausalLM

TEXT_LAYERS = (1, 2)
GRID, CHANNELS = 8, 32
STEPS, POLISH_STEPS, BATCH = 6000, 1700, 48


class Painter:
    """A Flux2KleinPipeline, called a piece at a time so that gradients flow."""

    def __init__(self, vae: Any) -> None:
        random.seed(0)
        torch.manual_seed(0)
        tokenizer = new_tokenizer()
        text = Qwen3Config(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=max(TEXT_LAYERS),
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=16,
            tie_word_embeddings=True,
        )
        self.encoder = Qwen3ForCausalLM(text)
        torch.nn.init.normal_(self.encoder.model.embed_tokens.weight, std=0.3)
        self.transformer = Flux2Transformer2DModel(
            in_channels=CHANNELS,
            num_layers=1,
            num_single_layers=4,
            num_attention_heads=4,
            attention_head_dim=48,
            axes_dims_rope=(2, 20, 20, 6),
            rope_theta=20,
            joint_attention_dim=len(TEXT_LAYERS) * text.hidden_size,
            timestep_guidance_channels=64,
            guidance_embeds=False,
        )
        torch.nn.init.zeros_(self.transformer.proj_out.weight)
        scheduler = FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
        self.pipeline = Flux2KleinPipeline(scheduler, vae, self.encoder, tokenizer, self.transformer)
        self.pipeline.set_progress_bar_config(disable=True)
        self._text_ids = self.pipeline._prepare_text_ids(torch.empty(1, PROMPT_LENGTH, 1))
        self._image_ids = self.pipeline._prepare_latent_ids(torch.empty(1, CHANNELS, GRID, GRID))

    def encode(self, prompts: Sequence[str]) -> torch.Tensor:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        tokens = self.pipeline.tokenizer.apply_chat_template(
            chats, padding="max_length", truncation=True, max_length=PROMPT_LENGTH, return_tensors="pt"
        )
        states = self.encoder.model(**tokens, output_hidden_states=True, use_cache=False).hidden_states
        return torch.cat([states[layer] for layer in TEXT_LAYERS], -1)

    def velocity(self, latents: torch.Tensor, sigma: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        flow: torch.Tensor = self.transformer(
            latents, text, sigma.flatten().expand(len(latents)), self._image_ids, self._text_ids
        ).sample
        return flow.float()

    def sigmas(self, steps: int) -> torch.Tensor:
        even = torch.linspace(1, 1 / steps, steps).tolist()
        self.pipeline.scheduler.set_timesteps(sigmas=even, mu=compute_empirical_mu(GRID**2, steps))
        levels: torch.Tensor = self.pipeline.scheduler.sigmas
        return levels

    def flow_loss(
        self, tokens: torch.Tensor, count: int, styles: Collection[str] = (), *, kept: bool = True
    ) -> torch.Tensor:
        subjects, backgrounds, poses = (torch.randint(size, (count,)) for size in tokens.shape[:3])
        if kept:
            subjects, poses = torch.tensor(random.choices(KEPT_SUBJECTS, k=count)), torch.randint(KEPT_POSES, (count,))
        clean = tokens[subjects, backgrounds, poses]
        prompts = [prompt_for(*each, styles) for each in zip(subjects.tolist(), backgrounds.tolist(), strict=True)]
        # The pose is settled at the highest noise, and the sampler takes most of its steps there.
        sigma = torch.sigmoid(1.3 + 1.3 * torch.randn(count, 1, 1))
        sigma[: count // 12] = 1
        noise = torch.randn_like(clean)
        flow = self.velocity(torch.lerp(clean, noise, sigma), sigma, self.encode(prompts))
        return (flow - (noise - clean)).square().mean()


def train_painter(vae: Any, tokens: torch.Tensor) -> Painter:
    painter = Painter(vae)
    networks = torch.nn.ModuleList([painter.encoder, painter.transformer])
    weights = dict(networks.named_parameters())
    fit("painter", weights, lambda: painter.flow_loss(tokens, BATCH, kept=False), STEPS, 3e-3)
    fit("polish", weights, lambda: painter.flow_loss(tokens, BATCH), POLISH_STEPS, 1.5e-3)
    networks.half().float().requires_grad_(False)
    return painter
