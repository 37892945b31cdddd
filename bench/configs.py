"""The configs of published models, as far as their sizes go."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from webpack_lora.bases.base import CheckpointBase
from webpack_lora.families.opening import open_base
from webpack_lora.formats.manifest import entry_bytes
from webpack_lora.sources.source import open_source

Configs = dict[str, dict[str, Any]]


def _decoder(family: str, width: int, mlp: int, layers: int, heads: int, kv_heads: int, words: int) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": mlp, "num_hidden_layers": layers, "vocab_size": words}
    return {"model_type": family, **sizes, "num_attention_heads": heads, "num_key_value_heads": kv_heads}


def _klein(heads: int, double: int, single: int, text: dict[str, Any]) -> Configs:
    classes = {
        "transformer": "Flux2Transformer2DModel",
        "vae": "AutoencoderKLFlux2",
        "scheduler": "FlowMatchEulerDiscreteScheduler",
    }
    index = {"_class_name": "Flux2KleinPipeline", "is_distilled": True}
    blocks = {"num_attention_heads": heads, "num_layers": double, "num_single_layers": single}
    return {
        "model_index.json": index | {key: ["diffusers", name] for key, name in classes.items()},
        "scheduler/scheduler_config.json": {"use_dynamic_shifting": True},
        "text_encoder/config.json": text | {"head_dim": 128, "rope_theta": 1_000_000},
        "transformer/config.json": blocks | {"joint_attention_dim": 3 * text["hidden_size"], "guidance_embeds": False},
        "vae/config.json": {},
    }


def _z_image(text: dict[str, Any]) -> Configs:
    """Every setting of Tongyi-MAI/Z-Image-Turbo's that is read."""
    classes = {
        "transformer": "ZImageTransformer2DModel",
        "vae": "AutoencoderKL",
        "scheduler": "FlowMatchEulerDiscreteScheduler",
    }
    sizes = {"dim": 3840, "n_heads": 30, "n_kv_heads": 30, "n_layers": 30, "n_refiner_layers": 2, "in_channels": 16}
    rope = {"axes_dims": [32, 48, 48], "axes_lens": [1536, 512, 512], "rope_theta": 256.0}
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    blocks_sizes = {"block_out_channels": [128, 256, 512, 512], "layers_per_block": 2, "sample_size": 1024}
    latents = {"latent_channels": 16, "scaling_factor": 0.3611, "shift_factor": 0.1159}
    return {
        "model_index.json": {"_class_name": "ZImagePipeline"}
        | {key: ["diffusers", name] for key, name in classes.items()},
        "scheduler/scheduler_config.json": {"num_train_timesteps": 1000, "use_dynamic_shifting": False, "shift": 3.0},
        "text_encoder/config.json": text | {"head_dim": 128, "rope_theta": 1_000_000},
        "transformer/config.json": sizes | rope | {"cap_feat_dim": text["hidden_size"]},
        "vae/config.json": blocks | blocks_sizes | latents | {"use_quant_conv": False, "use_post_quant_conv": False},
    }


_TIED = {"tie_word_embeddings": True}
_QWEN3_4B = _decoder("qwen3", 2560, 9728, 36, 32, 8, 151936) | _TIED
MODELS: dict[str, Configs] = {
    "klein-4B": _klein(24, 5, 20, _QWEN3_4B),
    "klein-9B": _klein(32, 8, 24, _decoder("qwen3", 4096, 12288, 36, 32, 8, 151936)),
    "Z-Image-Turbo": _z_image(_QWEN3_4B),
    "SmolLM2-135M": {"config.json": _decoder("llama", 576, 1536, 30, 9, 3, 49152) | _TIED},
    "Qwen3-1.7B": {"config.json": _decoder("qwen3", 2048, 6144, 28, 16, 8, 151936) | _TIED | {"head_dim": 128}},
    "Yi-6B": {"config.json": _decoder("llama", 4096, 11008, 32, 32, 4, 64000)},
    "LLaMA-33B": {"config.json": _decoder("llama", 6656, 17920, 60, 52, 52, 32000)},
}


def described(configs: Configs, quant: str = "int8") -> dict[str, Any]:
    """What the runtime would find in the model's site, with each entry in a shard of its own. No weights are needed."""
    with tempfile.TemporaryDirectory() as folder:
        base = open_base(open_source(write_configs(Path(folder), configs)), {"quant": quant})
    assert isinstance(base, CheckpointBase)
    entries = [
        {"name": name, "kind": kind, "shape": shape, "shard": i, "off": 0, "bytes": entry_bytes(kind, shape)}
        | ({"scheme": base.schemes[name.removesuffix(".q")].name} if name.endswith(".q") else {})
        for i, (name, kind, shape) in enumerate(_entries(base))
    ]
    names = {"pipeline": base.architecture.task, "family": base.architecture.name, "packed": base.packed_bytes}
    names["on_demand"] = base.architecture.on_demand
    return names | {"entries": entries, "model": base.architecture.model, "settings": base.defaults}


def shorten(model: dict[str, Any]) -> None:
    """Leaves one block of each kind."""
    config = model["model"]
    if "transformer" in config:
        config["transformer"] |= {"double_blocks": 1, "single_blocks": 1}
        config["text_encoder"]["layers"] = 1
        model["settings"]["text_layers"] = [1] * len(model["settings"]["text_layers"])
    else:
        config["layers"] = config["full_layers"] = 1
    kept = [entry for entry in model["entries"] if not re.search(r"(layers|transformer_blocks)\.[1-9]", entry["name"])]
    model["entries"] = [entry | {"shard": shard} for shard, entry in enumerate(kept)]


def _entries(base: CheckpointBase) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    for name, shape in base.checkpoint.shapes().items():
        parts = base.schemes[name].parts(shape) if name in base.schemes else {"": ("f32", shape)}
        yield from ((name + suffix, *part) for suffix, part in parts.items())


def write_configs(folder: Path, configs: Configs) -> Path:
    for name, config in configs.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(config), "utf-8")
    return folder
