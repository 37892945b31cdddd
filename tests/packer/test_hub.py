import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from support import models
from support.hub import COMMIT, Hub, serving
from support.zoo import contents, edit_json, read_json


@pytest.fixture
def hub(cli, zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))
    adapter = shutil.copytree(zoo.tone, tmp_path / "adapter")
    edit_json(adapter / "adapter_config.json", base_model_name_or_path="lab/base")
    with serving(Hub()) as server:
        server.stand_in(monkeypatch, tmp_path / "hub-cache")
        server.repos = {"lab/base": zoo.llama, "lab/tone": adapter}
        server.build = lambda *arguments: cli("build", *arguments)
        yield server


def weights_of(hub, repo):
    return [name for name in hub.downloads if name.startswith(repo) and name.endswith(".safetensors")]


def test_the_base_comes_from_the_adapters_config_and_then_from_the_cache(hub):
    said = hub.build("lab/tone@main:adapter_model.safetensors").succeeded().err
    assert "Base: lab/base" in said and "kB to download" in said
    assert read_json(Path("_site/site.json"))["base"]["name"] == "lab/base"
    for hub.busy in (429, 503):
        assert f"warning: Hugging Face answered {hub.busy}" in hub.build("lab/tone").succeeded().err
        hub.build("lab/other").refused("busy or down", "later")
    hub.shutdown()
    hub.server_close()
    said = hub.build("lab/tone", "--out", "offline").succeeded().err
    assert "comes from its cache" in said and "packed before" in said
    assert contents(Path("offline")) == contents(Path("_site"))
    hub.build("lab/other").refused("cannot be reached", "lab/other")


def test_only_the_files_that_run_are_downloaded(hub, zoo, tmp_path):
    hub.repos["lab/klein"] = folder = tmp_path / "klein"
    models.klein("even").save_pretrained(folder, max_shard_size="100KB")
    (folder / "flux-2-klein.safetensors").write_text("The single-file copy")
    hub.build(zoo.style, "--base", "lab/klein").succeeded()
    fetched = weights_of(hub, "lab/klein")
    assert (
        0
        < len([name for name in fetched if "text_encoder" in name])
        < len(list(folder.glob("text_encoder/*.safetensors")))
    )
    assert "lab/klein/flux-2-klein.safetensors" not in fetched


def test_repositories_that_cannot_be_had(hub):
    hub.build("lab/absent").refused("lab/absent", "no such model")
    hub.build("lab/tone@v9").refused("no revision v9")
    hub.build("lab/tone:other.safetensors").refused("has no other.safetensors")
    hub.gated.add("lab/base")
    hub.build("lab/tone").refused("lab/base is gated", "hf auth login")


def test_a_mirror_that_lists_only_main_serves_that_commit_and_no_other(hub):
    hub.lists_only_main = True
    hub.build(f"lab/tone@{COMMIT}").succeeded()
    hub.build(f"lab/tone@{'1' * 40}").refused("lab/tone", "404")


def test_a_wrong_base_is_found_before_its_weights_are_downloaded(hub, zoo, tmp_path):
    hub.repos["lab/wide"] = models.save_language_model(tmp_path / "wide", "llama", hidden_size=64)
    hub.build("lab/tone", "--base", "lab/wide").refused("does not fit lab/wide", "--base")
    hub.build(zoo.style, "--base", "lab/wide").refused("no linear layer named")
    assert not weights_of(hub, "lab/wide")


def test_klein_is_chosen_by_shapes_and_in_place_of_its_undistilled_base(hub, shared, tmp_path):
    hub.repos["black-forest-labs/FLUX.2-klein-4B"] = shared / "klein-4b"
    layer, folder = "transformer.single_transformer_blocks.19.attn.to_out", tmp_path / "klein-lora"
    folder.mkdir()
    factors = {f"{layer}.lora_A.weight": torch.ones(1, 12288), f"{layer}.lora_B.weight": torch.ones(3072, 1)}
    save_file(factors, folder / "lora.safetensors")
    assert "Base: black-forest-labs/FLUX.2-klein-4B, by the adapter's shapes" in hub.build(folder).err
    (folder / "README.md").write_text("---\nbase_model:\n- black-forest-labs/FLUX.2-klein-base-4B\n---\n")
    outcome = hub.build(folder)
    assert "distilled" in outcome.err and "Base: black-forest-labs/FLUX.2-klein-4B" in outcome.err
    outcome.refused("FLUX.2-klein-4B:text_encoder has a config but no")


@pytest.mark.parametrize(
    ("recorded", "repo", "note"),
    [
        (
            {"base_model_name_or_path": "unsloth/tiny-unsloth-bnb-4bit", "revision": "unsloth"},
            "unsloth/tiny",
            "quantised",
        ),
        ({"base_model_name_or_path": "unsloth/Llama-3.2-1B-bnb-4bit"}, "meta-llama/Llama-3.2-1B", "quantised"),
        ({"base_model_name_or_path": "C:\\models\\Qwen2.5-0.5B\\"}, "Qwen/Qwen2.5-0.5B", "not on this machine"),
        ({"base_model_name_or_path": "models/SmolLM2-135M"}, "HuggingFaceTB/SmolLM2-135M", "not on this machine"),
        ({"base_model_name_or_path": "/data/hub/models--lab--base/snapshots/0a1b"}, "lab/base", "in a cache"),
        ({"revision": "gone"}, "lab/base", "no revision gone"),
    ],
)
def test_a_recorded_base_that_cannot_be_used_as_it_is(hub, zoo, recorded, repo, note):
    hub.repos[repo] = zoo.llama
    edit_json(hub.repos["lab/tone"] / "adapter_config.json", **recorded)
    said = hub.build("lab/tone").succeeded().err
    assert f"Base: {repo}, because" in said and note in said


def test_an_adapter_in_a_folder_with_its_bases_short_name(hub, zoo, tmp_path):
    hub.repos["openai-community/gpt2"] = zoo.llama
    adapter = shutil.copytree(zoo.tone, tmp_path / "gpt2")
    edit_json(adapter / "adapter_config.json", base_model_name_or_path="gpt2")
    assert "Base: openai-community/gpt2" in hub.build(adapter).succeeded().err


def test_a_recorded_base_that_is_nowhere(hub):
    edit_json(hub.repos["lab/tone"] / "adapter_config.json", base_model_name_or_path="outputs/merged-4bit")
    hub.build("lab/tone").refused("names its base as outputs/merged-4bit", "--base")
