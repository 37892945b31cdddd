"""The demo's picture and parts of klein-4B, exported from diffusers' own modules."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import diffusers
import torch
from webpack_lora import build, pack

from ..configs import MODELS, write_configs
from ..drivers import WEB
from ..random_pipeline import fill, repeating
from .contest import FILES, Work, save
from .graphs import EIGHT_BIT, FLOAT, exported, round_like_the_packer
from .matmul import tokens_on

DEMO = WEB.parent / "site" / "demo"
PROMPT, STEPS, SIDE, PROMPT_LENGTH, TAPS = "a fox on a blue background", 2, 64, 16, (1, 2)
_LAYOUTS = ("NHWC", "NCHW")


def _saved(inputs: dict[str, torch.Tensor]) -> dict[str, dict[str, object]]:
    return save(**{name: tensor.numpy() for name, tensor in inputs.items()})


def _decode(vae: Any, tokens: torch.Tensor) -> torch.Tensor:
    """[rows, columns, channels] to [height, width, 3]."""
    spread = (vae.bn.running_var + vae.config.batch_norm_eps).sqrt()
    latents = torch.nn.functional.pixel_shuffle((tokens * spread + vae.bn.running_mean).permute(2, 0, 1)[None], 2)
    pixels: torch.Tensor = vae.decode(latents).sample[0].permute(1, 2, 0)
    return pixels


def picture(software: bool) -> Iterator[Work]:
    """The peer has one graph for all of it, with the adapter merged and the timesteps constant. We have neither."""
    build(config=DEMO / "webpack-lora.toml", out=FILES / "site", page=False)
    pipeline: Any = diffusers.Flux2KleinPipeline.from_pretrained(DEMO / "emoji-painter", dtype=torch.float32)
    encoder, transformer, vae = pipeline.text_encoder.model, pipeline.transformer, pipeline.vae
    round_like_the_packer(encoder)
    round_like_the_packer(transformer)
    pipeline.load_lora_weights(DEMO / "2step")
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    pipeline.set_progress_bar_config(disable=True)
    seen: list[dict[str, Any]] = []
    with (
        encoder.register_forward_pre_hook(lambda _, __, given: seen.append(given), with_kwargs=True),
        transformer.register_forward_pre_hook(lambda _, __, given: seen.append(given), with_kwargs=True),
    ):
        options = {"max_sequence_length": PROMPT_LENGTH, "text_encoder_out_layers": TAPS, "guidance_scale": 1}
        noise = torch.Generator().manual_seed(0)
        pipeline(prompt=PROMPT, width=SIDE, height=SIDE, num_inference_steps=STEPS, generator=noise, **options)
    text, *steps = seen
    strides = pipeline.scheduler.sigmas.diff().tolist()
    angles = {len(steps[0][ids][0]): transformer.pos_embed(steps[0][ids][0]) for ids in ("img_ids", "txt_ids")}
    transformer.pos_embed.forward = lambda ids: angles[len(ids)]
    visible = torch.ones(PROMPT_LENGTH, PROMPT_LENGTH).tril() * text["attention_mask"]

    def paint(ids: torch.Tensor, mask: torch.Tensor, latents: torch.Tensor) -> torch.Tensor:
        states = encoder(ids, {"full_attention": mask}, output_hidden_states=True, use_cache=False).hidden_states
        prompt = torch.cat([states[tap] for tap in TAPS], -1)
        for given, stride in zip(steps, strides, strict=True):
            latents = (
                latents + stride * transformer(**given | {"hidden_states": latents, "encoder_hidden_states": prompt})[0]
            )
        side = int(latents.shape[1] ** 0.5)
        return (_decode(vae, latents.reshape(side, side, -1)) * 127.5 + 127.5).clamp(0, 255)

    inputs = {
        "ids": text["input_ids"].int(),
        "mask": (visible[None, None] - 1) * 1e4,
        "latents": steps[0]["hidden_states"].contiguous(),
    }
    task = {"kind": "picture", "feeds": _saved(inputs), "prompt": PROMPT}
    graphs = exported(paint, [encoder, transformer, vae], inputs)
    yield Work("The demo's picture", task, graphs, (*EIGHT_BIT, FLOAT), _LAYOUTS)


def _random_klein() -> Path:
    """klein-4B with one block of each kind and the demo's text encoder, packed as FILES/weights."""
    configs = {name: config for name, config in MODELS["klein-4B"].items() if not name.startswith("text_encoder")}
    transformer = "transformer/config.json"
    configs[transformer] = configs[transformer] | {"num_layers": 1, "num_single_layers": 1, "joint_attention_dim": 128}
    source = write_configs(FILES / "source", configs)
    for name in ("text_encoder", "tokenizer"):
        shutil.copytree(DEMO / "emoji-painter" / name, source / name, ignore=shutil.ignore_patterns("*.safetensors"))
    pack(fill(source, compressible=True), out=FILES / "weights", text_layers=TAPS)
    return source


def block(software: bool) -> Iterator[Work]:
    transformer: Any = diffusers.Flux2Transformer2DModel.from_pretrained(_random_klein() / "transformer")
    single, tokens = transformer.single_transformer_blocks[0], tokens_on(software)
    round_like_the_packer(single)
    places = torch.nn.functional.pad(torch.arange(tokens)[:, None], (3, 0))
    angles = transformer.pos_embed(places)
    inputs = {"x": repeating(tokens, 3072)[None], "modulation": torch.randn(1, 3 * 3072)}
    graphs = exported(lambda x, modulation: single(x, None, modulation, angles), [single], inputs)
    task = {"kind": "block", "feeds": _saved(inputs)}
    yield Work(f"A single-stream block, {tokens} tokens", task, graphs, (*EIGHT_BIT, FLOAT))


def decoder(software: bool) -> Iterator[Work]:
    vae = diffusers.AutoencoderKLFlux2.from_pretrained(_random_klein() / "vae")
    side = 64 if software else 512
    inputs = {"x": torch.randn(side // 16, side // 16, 128)}
    task = {"kind": "decoder", "feeds": _saved(inputs)}
    yield Work(
        f"The VAE's decoder, {side} px", task, exported(lambda x: _decode(vae, x), [vae], inputs), [FLOAT], _LAYOUTS
    )
