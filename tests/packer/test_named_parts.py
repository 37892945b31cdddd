"""A base, or a tuned model, that is named by one of its files or networks."""

import re
import shutil
from pathlib import Path

import pytest
from support import models
from support.zoo import edit_json, read_json

WEIGHTS = "diffusion_pytorch_model.safetensors"


def test_weights_that_would_not_be_read_are_refused_and_the_usual_ones_are_taken(cli, zoo):
    shutil.copytree(zoo.llama, "llama")
    tuned = models.save_language_model(Path("other"), "llama", seed=5)
    shutil.copy(tuned / "model.safetensors", "llama/epoch-2.safetensors")
    for command in (["build", "--base"], ["extract", "--base", zoo.llama, "--rank", 2, "--out", "lora"]):
        cli(*command, "llama/epoch-2.safetensors").refused("would not be read", "Save it as model.safetensors")
    cli("build", "--base", "llama/model.safetensors", "--no-converter").succeeded()


@pytest.mark.parametrize("folder", ["klein", "klein/transformer"])
def test_so_are_those_in_a_pipeline_or_beside_one_of_its_networks(cli, zoo, folder):
    shutil.copytree(zoo.klein("even"), "klein")
    named = shutil.copy(f"klein/transformer/{WEIGHTS}", f"{folder}/mine.safetensors")
    cli("extract", named, "--base", zoo.klein("even"), "--rank", 2, "--out", "lora").refused(f"Save it as {WEIGHTS}")


def test_a_setting_that_differs_in_a_network_alone_is_named_with_a_remedy_that_works(cli, zoo):
    shutil.copytree(zoo.klein("even") / "transformer", "tuned")
    edit_json(Path("tuned/config.json"), rope_theta=77, _diffusers_version="0")
    outcome = cli("extract", "tuned", "--base", zoo.klein("even"), "--rank", 2, "--out", "lora")
    outcome.refused("cannot hold: transformer.rope_theta.", "in a copy of the pipeline")
    shutil.copytree(zoo.klein("even"), "copy")
    shutil.copytree("tuned", "copy/transformer", dirs_exist_ok=True)
    cli("build", "--base", "copy", "--no-converter").succeeded()


def test_an_adapter_that_names_a_pipelines_text_encoder_is_built_on_the_pipeline(cli, zoo):
    encoder, first_layer = models.klein("even").text_encoder, re.escape("model.layers.0.self_attn.v_proj")
    models.save_peft_adapter(Path("adapter"), encoder, zoo.klein("even") / "text_encoder", target_modules=first_layer)
    cli("build", "adapter", "--no-converter").succeeded()
    assert read_json(Path("_site/site.json"))["pipeline"] == "text-to-image"
