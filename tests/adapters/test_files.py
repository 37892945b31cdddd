"""Adapters as people really have them."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import models
from support.packed import shards
from support.trainers import save
from support.zoo import contents, edit_json, read_json
from webpack_lora import build, pack

WEIGHTS = "adapter_model.safetensors"
A, B = (f"base_model.model.model.layers.0.mlp.up_proj.lora_{side}.weight" for side in "AB")


@pytest.fixture
def clean(zoo, tmp_path):
    return shards(pack(zoo.tone, out=tmp_path / "clean").out)


def test_an_edited_config_in_a_folder_with_spaces_and_accents(zoo, tmp_path, clean):
    folder = shutil.copytree(zoo.tone, tmp_path / "Mon modèle (final)")
    edit_json(folder / "adapter_config.json", r="4", lora_alpha="8.0", use_rslora="false", use_dora="False")
    text = json.dumps(read_json(folder / "adapter_config.json"), indent=2).replace("\n", "\r\n")
    (folder / "adapter_config.json").write_bytes(text.encode("utf-8-sig"))
    (folder / f"._{WEIGHTS}").write_bytes(b"\0\5\26\7")
    for named in (folder, folder / WEIGHTS, folder / "adapter_config.json"):
        packed = pack(named, out=tmp_path / "packed")
        assert (shards(packed.out), packed.adapter.name) == (clean, "Mon-modele-final")


@pytest.mark.parametrize("final", [".", "final_checkpoint", "runs/final"])
def test_a_training_folder_with_a_final_adapter(zoo, tmp_path, clean, final):
    for step in (500, 1000):
        shutil.copytree(zoo.manner, tmp_path / "run" / f"checkpoint-{step}")
    shutil.copytree(zoo.tone, tmp_path / "run" / final, dirs_exist_ok=True)
    (tmp_path / "run" / "training_args.bin").write_text("Not weights")
    assert shards(pack(tmp_path / "run", out=tmp_path / "packed").out) == clean


def test_a_training_folder_with_only_checkpoints(cli, zoo, clean):
    shutil.copytree(zoo.tone, "run/checkpoint-500")
    assert "Using" in cli("pack", "run", "--out", "packed").succeeded().err and shards(Path("packed")) == clean
    shutil.copytree(zoo.manner, "run/checkpoint-1000")
    cli("pack", "run", "--out", "x").refused(f"checkpoint-1000/{WEIGHTS}, checkpoint-500/{WEIGHTS}", "Name one")


def test_numbered_files_beside_the_final_one(cli, zoo):
    Path("out").mkdir()
    for name in ("fox-000001.safetensors", "fox-step00000500.safetensors", "fox_000000250.safetensors", "optimizer.pt"):
        Path("out", name).write_text("Not to be read")
    cli("pack", "out", "--out", "x").refused("several weights files", "fox-000001", "fox_000000250")
    shutil.copy(zoo.style / "pytorch_lora_weights.safetensors", "out/fox.safetensors")
    cli("pack", "out", "--out", "x").succeeded()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", ["Git LFS pointer", "git lfs pull"]),
        (b"\n<!DOCTYPE html><title>404</title>", ["web page"]),
        (b"", ["is empty"]),
        (b"Entry not found", ["not a weights file"]),
    ],
)
@pytest.mark.parametrize("name", [WEIGHTS, "adapter_model.bin"])
def test_what_a_failed_download_leaves(cli, tmp_path, data, words, name):
    (tmp_path / name).write_bytes(data)
    cli("build", tmp_path).refused(name, *words)


def test_an_archive_under_another_name(cli, zoo):
    with zipfile.ZipFile("lora.bin", "w") as archive:
        archive.write(zoo.tone / WEIGHTS, WEIGHTS)
    cli("build", "lora.bin").refused("Unzip")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda tensors: {}, ["empty state dict"]),
        (lambda tensors: tensors | {A: tensors[A] * torch.nan}, [A, "NaN"]),
        (lambda tensors: {name: t for name, t in tensors.items() if name != B}, [A, "other half is missing"]),
        (lambda tensors: {name: t * ("_A" in name) for name, t in tensors.items()}, ["untrained"]),
        (lambda tensors: tensors | {B: tensors[B][:, :3]}, [B, "rank 3", "rank 4"]),
        (lambda tensors: tensors | {A: tensors[A][:0], B: tensors[B][:, :0]}, [A, "[0, 48]"]),
        (lambda tensors: tensors | {A: torch.ones(5000, 1), B: torch.ones(1, 5000)}, ["The limit is 4,096"]),
        (lambda tensors: tensors | {A: tensors[A].to(torch.int8)}, [A, "quantised"]),
        (lambda tensors: {A.replace("_A", f"_A.{name}"): tensors[A] for name in "xy"}, ["several adapters: x, y"]),
    ],
)
def test_tensors_that_cannot_be_right(cli, zoo, tmp_path, change, words):
    folder = shutil.copytree(zoo.tone, tmp_path / "adapter")
    save(folder / WEIGHTS, change(load_file(zoo.tone / WEIGHTS)))
    cli("build", folder).refused(WEIGHTS, *words)
    assert not Path("_site").exists()


def test_a_scale_that_was_lost_is_warned_of(cli, zoo, clean):
    shutil.copy(zoo.tone / WEIGHTS, WEIGHTS)
    assert "scale is taken as 1" in cli("pack", WEIGHTS, "--out", "x").succeeded().err
    assert cli("pack", WEIGHTS, "--out", "x", "--alpha", 8).succeeded().err == "" and shards(Path("x")) == clean


def test_an_adapters_own_tokenizer_template_and_stop_tokens(zoo, tmp_path):
    folder, words = shutil.copytree(zoo.tone, tmp_path / "adapter"), models.tokenizer()
    words.add_special_tokens({"eos_token": "<|done|>"})
    words.chat_template = "{{ messages[0].content }}<|done|>"
    words.save_pretrained(folder)
    (folder / "generation_config.json").write_text('{"eos_token_id": [7, 9]}')
    pack(folder, out=tmp_path / "packed")
    for i, source in enumerate((folder, tmp_path / "packed", tmp_path / "site0" / "web_weights_a")):
        site = build(source, name="a", base=zoo.llama, out=tmp_path / f"site{i}").out
        described = read_json(site / "site.json")
        assert described["settings"]["stop_tokens"] == [7, 9, words.eos_token_id]
        settings = read_json(site / described["tokenizer"] / "tokenizer" / "tokenizer_config.json")
        assert settings["chat_template"] == words.chat_template


def test_a_budget_that_cannot_be_kept_is_warned_of(cli, zoo):
    assert "rounding to int8 alone" in cli("pack", zoo.manner, "--out", "x", "--max-error", 0.001).succeeded().err
    assert "--rank stops it" in cli("pack", zoo.manner, "--out", "x", "--max-error", 0.05, "--rank", 2).succeeded().err
    cli("pack", zoo.manner, "--out", "x", "--max-error", 5).refused("between 0 and 1")


def test_a_second_run_gives_the_same_bytes(zoo, tmp_path):
    first, second = (pack(zoo.manner, max_error=0.2, out=tmp_path / name).out for name in "ab")
    assert contents(first) == contents(second)
