"""Runs of torchtune, SimpleTuner and LLaMA-Factory, whose adapter is right only with the files around it."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import models
from support.packed import assert_close, read_entries, read_updates, shards
from support.trainers import interleaved, save
from support.zoo import edit_json
from webpack_lora import pack

RANK, HEAD = 4, 12
LAYERS = ("q_proj", "k_proj", "v_proj")


def warnings_of(cli, *arguments):
    said = cli("pack", *arguments, "--out", "out").succeeded().err
    return [line for line in said.splitlines() if line.startswith("warning")]


def exported_order(rows):
    return rows.unflatten(0, (-1, HEAD // 2, 2)).transpose(1, 2).flatten(0, 2)


def torchtune_run(base, interleaves, dora):
    """Writes what torchtune would, and returns what it trained, in transformers' order."""
    torch.manual_seed(0)
    weights, own, exported, changes = load_file(base / "model.safetensors"), {}, {}, {}
    for layer in LAYERS:
        name = f"model.layers.0.self_attn.{layer}"
        weight, rotated = weights[f"{name}.weight"], layer != "v_proj"
        a, b = torch.randn(RANK, weight.shape[1]) / 9, torch.randn(len(weight), RANK) / 9
        trained, magnitude = weight + 2 * b @ a, weight.norm(dim=1) * (1 + torch.rand(len(weight)))
        changes[name] = (trained * (magnitude / trained.norm(dim=1))[:, None] if dora else trained) - weight
        if rotated and interleaves:
            b, magnitude = interleaved(b, HEAD), interleaved(magnitude, HEAD)
        own |= {f"layers.0.attn.{layer}.lora_a.weight": a, f"layers.0.attn.{layer}.lora_b.weight": b}
        exported[f"base_model.model.{name}.lora_A.weight"] = a
        exported[f"base_model.model.{name}.lora_B.weight"] = exported_order(b) if rotated else b
        if dora:
            own[f"layers.0.attn.{layer}.magnitude"] = magnitude
            exported[f"base_model.model.{name}.lora_magnitude_vector"] = magnitude
    config = {"r": RANK, "lora_alpha": 2 * RANK, "target_modules": LAYERS, "peft_type": "LORA"}
    save(Path("run/epoch_0/adapter_model.safetensors"), exported, adapter_config=config)
    torch.save(own, "run/epoch_0/adapter_model.pt")
    shutil.copy(base / "config.json", "run/epoch_0")
    Path("run/recipe_state").mkdir()
    torch.save({"seed": 1}, "run/recipe_state/recipe_state.pt")
    return changes


@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize("kind", ["llama", "qwen2"])
def test_torchtune_packs_to_what_it_trained(cli, tmp_path, kind, dora):
    base = models.save_language_model(tmp_path / "base", kind)
    expected = torchtune_run(base, kind == "llama", dora)
    edit_json(Path("run/epoch_0/adapter_config.json"), task_type="CAUSAL_LM")
    assert warnings_of(cli, "run", *(("--base", base) if dora else ())) == []
    updates, entries, weights = (
        read_updates(Path("out")),
        read_entries(Path("out")),
        load_file(base / "model.safetensors"),
    )
    for name in updates if dora else ():
        updates[name] += entries[f"{name}.gain"][:, None] * weights[f"{name}.weight"].numpy()
    assert_close(updates, expected)


@pytest.mark.parametrize(
    ("name", "dora", "lost", "warns"),
    [
        ("Qwen/Qwen2.5-0.5B", False, "adapter_model.pt", True),
        ("meta-llama/Llama-3.2-1B", False, "adapter_model.pt", False),
        ("meta-llama/Llama-3.2-1B", True, "adapter_model.pt", True),
        ("", False, "config.json", True),
    ],
)
def test_torchtunes_export_without_its_companions(cli, zoo, name, dora, lost, warns):
    torchtune_run(zoo.llama, False, dora)
    Path("run/epoch_0", lost).unlink()
    edit_json(Path("run/epoch_0/adapter_config.json"), base_model_name_or_path=name)
    assert ["looks like torchtune's" in each for each in warnings_of(cli, "run", "--base", zoo.llama)] == [True] * warns


def test_another_adapter_in_torchtunes_folder_is_read_as_it_is(cli, zoo, tmp_path):
    torchtune_run(models.save_language_model(tmp_path / "base", "qwen2"), False, False)
    shutil.copytree(zoo.tone, "run/epoch_0", dirs_exist_ok=True)
    assert warnings_of(cli, "run") == []
    pack(zoo.tone, out="plain")
    assert shards(Path("out")) == shards(Path("plain"))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({}, []), ({"lora_alpha": 1}, ["give --alpha 1."]), ({"init_lora_weights": "pissa"}, ["give the checkpoint."])],
)
def test_simpletuner_leaves_its_settings_out_of_the_final_file(cli, settings, advice):
    name = "transformer.transformer_blocks.0.attn.to_q"
    tensors = {f"{name}.lora_A.weight": torch.ones(RANK, 8), f"{name}.lora_B.weight": torch.ones(8, RANK)}
    save(Path("run/pytorch_lora_weights.safetensors"), tensors)
    for step, stated in ((90, {"lora_alpha": 99}), (100, settings)):
        header = {f"transformer.{key}": value for key, value in ({"r": RANK, "lora_alpha": RANK} | stated).items()}
        file = Path(f"run/checkpoint-{step}/pytorch_lora_weights.safetensors")
        save(file, tensors, {"lora_adapter_metadata": json.dumps(header)})
    for source in ("run", shutil.make_archive("run", "zip", "run")):
        warnings = warnings_of(cli, source)
        assert len(warnings) == len(advice) and all(map(str.endswith, warnings, advice))
    assert len(warnings_of(cli, "run", "--alpha", 2)) == ("init_lora_weights" in settings)


def test_llama_factorys_converted_pissa_is_the_one_that_is_packed(cli, zoo):
    edit_json(shutil.copytree(zoo.tone, Path("run")) / "adapter_config.json", init_lora_weights="pissa_niter_16")
    for name in ("pissa_converted", "pissa_backup"):
        shutil.copytree(zoo.tone, Path("run", name))
    pack(zoo.tone, out="plain")
    for source in ("run", "run/adapter_model.safetensors"):
        assert warnings_of(cli, source) == []
        assert shards(Path("out")) == shards(Path("plain"))
    [warning] = warnings_of(cli, "run/pissa_backup")
    assert "Give pissa_converted" in warning

    # A later run into the same folder.
    edit_json(Path("run/adapter_config.json"), init_lora_weights=True, lora_alpha=3)
    pack(zoo.tone, alpha=3, out="plain")
    assert warnings_of(cli, "run") == [] and shards(Path("out")) == shards(Path("plain"))
