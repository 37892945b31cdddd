"""Fills a diffusers pipeline's folder with random bfloat16 weights, in the published files' layout."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import accelerate
import diffusers
import torch
from transformers import AutoConfig, AutoModelForCausalLM

Shapes = dict[str, tuple[int, ...]]

# Drawing eight billion values takes minutes, so tensors are runs from a pool. Its length is prime, so no rows repeat.
_POOL_VALUES = 16_777_259
_TEXT_SHARD_BYTES = 5 * 10**9
_DISTINCT_ROWS = 7


def repeating(rows: int, cols: int) -> torch.Tensor:
    """Normal values whose rows soon repeat. They take as long to multiply as any, and compress to almost nothing."""
    return torch.randn(_DISTINCT_ROWS, cols).repeat(-(-rows // _DISTINCT_ROWS), 1)[:rows]


def _values(name: str, shape: tuple[int, ...], pool: torch.Tensor) -> Iterator[torch.Tensor]:
    left, start = math.prod(shape), int(torch.randint(len(pool), ()))
    while left:
        run = pool[start : start + left]
        if len(shape) > 1:
            yield run * (1 if "embed_tokens" in name else math.prod(shape[1:]) ** -0.5)
        elif "language_model" in name and name.endswith("q_norm.weight"):
            # Gemma 4 does not scale its scores.
            yield (run * 0.2).exp() * shape[0] ** -0.5
        else:
            yield run * 0.2 if name.endswith(("bias", "running_mean")) else (run * 0.2).exp()
        left, start = left - len(run), 0


def _save(path: Path, shapes: Shapes, pool: torch.Tensor) -> None:
    """A tensor at a time, which the safetensors library cannot do."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            file.writelines(run.view(torch.int16).numpy().data for run in _values(name, shape, pool))


def _shapes(network: torch.nn.Module) -> Shapes:
    return {name: tuple(tensor.shape) for name, tensor in network.state_dict().items() if tensor.is_floating_point()}


def _pool(*, compressible: bool = False) -> torch.Tensor:
    torch.manual_seed(0)
    # A row of klein's is a multiple of 3072 values.
    return (repeating(7000, 3072).flatten() if compressible else torch.randn(_POOL_VALUES)).bfloat16()


def save_random(path: Path, shapes: Shapes) -> None:
    _save(path, shapes, _pool())


def fill(folder: Path, *, compressible: bool = False) -> Path:
    pool = _pool(compressible=compressible)
    classes = json.loads((folder / "model_index.json").read_bytes())
    for name in ("transformer", "vae"):
        kind = getattr(diffusers, classes[name][1])
        with accelerate.init_empty_weights():
            network = kind.from_config(kind.load_config(folder / name))
        _save(folder / name / "diffusion_pytorch_model.safetensors", _shapes(network), pool)

    config = AutoConfig.from_pretrained(folder / "text_encoder")
    with accelerate.init_empty_weights():
        shapes = _shapes(AutoModelForCausalLM.from_config(config))
    if config.tie_word_embeddings:
        del shapes["lm_head.weight"]
    shards: list[Shapes] = [{}]
    for name, shape in shapes.items():
        if 2 * sum(map(math.prod, [*shards[-1].values(), shape])) > _TEXT_SHARD_BYTES:
            shards.append({})
        shards[-1][name] = shape
    places: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        _save(folder / "text_encoder" / file, shard, pool)
        places |= dict.fromkeys(shard, file)
    index = json.dumps({"metadata": {}, "weight_map": places})
    (folder / "text_encoder" / "model.safetensors.index.json").write_text(index, "utf-8")
    return folder
