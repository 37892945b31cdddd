"""Adapters for which PEFT was given one part of a model, so that their names lack the path to it."""

import json
import re

import pytest
from safetensors.torch import load_file, save_file
from support import models, speech
from support.packed import shards
from support.zoo import edit_json
from webpack_lora import pack


def rename(adapter, old, new):
    file = adapter / "adapter_model.safetensors"
    save_file({name.replace(old, new, 1): each for name, each in load_file(file).items()}, file)


def on_part(folder, zoo, family, path, **settings):
    return models.save_peft_adapter(
        folder, getattr(speech, family)().get_submodule(path), getattr(zoo, family), **settings
    )


def packed(adapter, base=None):
    out = pack(adapter, base=base, name="part", out=adapter.with_name("packed")).out
    return [entry["name"] for entry in json.loads((out / "manifest.json").read_bytes())["entries"]], shards(out)


@pytest.mark.parametrize(
    ("family", "path"),
    [
        ("whisper", "model.encoder"),
        ("whisper", "model.decoder"),
        ("qwen3_asr", "model"),
        ("qwen3_asr", "model.audio_tower"),
        ("qwen3_asr", "model.language_model"),
    ],
)
def test_it_packs_as_it_does_with_full_names(zoo, tmp_path, family, path):
    adapter, base = on_part(tmp_path / "adapter", zoo, family, path), getattr(zoo, family)
    short = packed(adapter, base)
    assert all(name.startswith(f"{path}.") for name in short[0])
    rename(adapter, "base_model.model.", f"base_model.model.{path}.")
    assert packed(adapter, base) == short
    edit_json(adapter / "adapter_config.json", auto_mapping=None)
    assert packed(adapter, base) == short


def test_the_part_is_kept_by_a_pack_with_no_base(zoo, tmp_path):
    adapter = on_part(tmp_path / "adapter", zoo, "whisper", "model.decoder")
    assert packed(adapter) == packed(adapter, zoo.whisper)


@pytest.mark.parametrize(("family", "path"), [("whisper", "model.decoder"), ("qwen3_asr", "model.audio_tower")])
def test_a_config_that_does_not_name_the_part_gets_a_remedy_that_works(cli, zoo, tmp_path, family, path):
    adapter = on_part(tmp_path / "adapter", zoo, family, path, task_type="FEATURE_EXTRACTION")
    outcome = cli("build", adapter, "--no-converter")
    outcome.refused(f"trained on {path} alone")
    [key] = re.findall(r'"auto_mapping":\s+\{.*?\}', outcome.err, re.DOTALL)
    edit_json(adapter / "adapter_config.json", **json.loads(f"{{{key}}}"))
    cli("build", adapter, "--no-converter").succeeded()


def test_a_pack_of_such_a_config_gets_the_remedy_too(cli, zoo, tmp_path):
    adapter = on_part(tmp_path / "adapter", zoo, "whisper", "model.decoder", task_type="FEATURE_EXTRACTION")
    outcome = cli("build", pack(adapter, out=tmp_path / "packed").out, "--base", zoo.whisper, "--no-converter")
    outcome.refused("trained on model.decoder alone", "WhisperDecoder", "pack it again")
