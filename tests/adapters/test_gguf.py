"""An adapter that llama.cpp has converted packs to the same bytes as the PEFT folder that it came from."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import language_models
from support.packed import read_updates, shards
from support.trainers import renamed, save_gguf
from webpack_lora import pack

ALPHA = 6


@pytest.mark.parametrize(("architecture", "alpha"), [("llama", 8), ("qwen2", 8), ("llama", 0)])
def test_gguf(cli, zoo, tmp_path, architecture, alpha):
    file = save_gguf(tmp_path / "x.gguf", load_file(zoo.tone / "adapter_model.safetensors"), architecture, alpha, 12)
    if architecture == "llama":
        cli("pack", file, "--out", "no").refused("reorders the rows", "--base")
    pack(file, base=zoo.llama if architecture == "llama" else None, out=tmp_path / "packed")
    pack(zoo.tone, alpha=alpha or 4, out=tmp_path / "peft")
    assert shards(tmp_path / "packed") == shards(tmp_path / "peft")


def as_converted(tensors):
    """The converter leaves out a text model's wrapper, and cuts Granite 4's MLP into a Llama's."""
    found = {}
    for name, tensor in tensors.items():
        plain = renamed(name, {"language_model.": "", "shared_mlp.output_linear": "mlp.down_proj"})
        if "shared_mlp.input_linear" not in plain:
            found[plain] = tensor
            continue
        for part, half in zip(("gate", "up"), tensor.chunk(2) if ".lora_B" in name else [tensor] * 2, strict=True):
            found[plain.replace("shared_mlp.input_linear", f"mlp.{part}_proj")] = half
    return found


@pytest.mark.parametrize(
    ("family", "architecture", "needs_base"),
    [
        ("Phi-4-mini", "phi3", False),
        ("LFM2", "lfm2", False),
        ("Gemma 4 E", "gemma4", True),
        ("SmolLM3", "smollm3", True),
        ("Granite 3", "granite", True),
        ("Granite 4", "granite", True),
    ],
)
def test_every_layer_of_a_family(tmp_path, family, architecture, needs_base):
    base = language_models.save(tmp_path / "base", family)
    layers = [name for name in language_models.text_layers(language_models.network(family)) if name != "lm_head"]
    folder = language_models.save_adapter(tmp_path / "adapter", family, base, target_modules=layers, lora_alpha=ALPHA)
    tensors = as_converted(load_file(folder / "adapter_model.safetensors"))
    file = save_gguf(tmp_path / "x.gguf", tensors, architecture, ALPHA, 12)
    pack(file, base=base if needs_base else None, out=tmp_path / "packed")
    pack(folder, base=base, out=tmp_path / "peft")
    assert shards(tmp_path / "packed") == shards(tmp_path / "peft")


def test_gemma_4s_unused_keys_and_values_are_left_out(cli, tmp_path):
    base = language_models.save(tmp_path / "base", "Gemma 4 E")
    pair = {"lora_A": torch.ones(4, 48), "lora_B": torch.ones(24, 4)}
    names = [f"model.layers.{i}.self_attn.{layer}_proj" for i in (0, 2) for layer in "kv"]
    tensors = {f"{name}.{role}.weight": factor for name in names for role, factor in pair.items()}
    said = cli("pack", save_gguf(tmp_path / "x.gguf", tensors, "gemma4", 8, 12), "--base", base, "--out", "out")
    assert said.succeeded().err.count("warning") == 1
    assert list(read_updates(Path("out"))) == [name.replace("model.", "model.language_model.") for name in names[:2]]


def test_another_architecture_is_refused_with_a_remedy(cli, zoo, tmp_path):
    file = save_gguf(tmp_path / "x.gguf", load_file(zoo.tone / "adapter_model.safetensors"), "qwen35", 8, 12)
    cli("pack", file, "--out", "no").refused("'qwen35'", "Give the PEFT folder")
