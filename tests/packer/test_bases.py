import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import models
from support.packed import shards
from support.zoo import contents, edit_json, read_json
from webpack_lora import InputError, pack
from webpack_lora.families.flux2.klein import Klein
from webpack_lora.families.likely_base import repositories_for
from webpack_lora.formats import tensor
from webpack_lora.formats.folder import PackedFolder
from webpack_lora.sources.source import open_source
from webpack_lora.support.files import LocalFiles


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_any_float_type_sharded_or_not_in_any_slabs(dtype, tmp_path, monkeypatch):
    whole = models.save_language_model(tmp_path / "whole", "qwen2", dtype)
    split = models.save_language_model(tmp_path / "split", "qwen2", dtype, shard_size="40KB")
    assert len(list(split.glob("*.safetensors"))) > 2
    pack(whole, out=tmp_path / "a")
    monkeypatch.setattr(tensor, "SLAB_VALUES", 100)
    pack(split, out=tmp_path / "b")
    assert shards(tmp_path / "a") == shards(tmp_path / "b")

    packed, source = PackedFolder(LocalFiles(tmp_path / "a")).tensors(), load_file(whole / "model.safetensors")
    assert packed.keys() == source.keys()
    for name, original in source.items():
        error = (torch.from_numpy(packed[name].read()) - original.float()).abs().amax(-1)
        assert (error <= (original.float().abs().amax(-1) / 253 if original.ndim == 2 else 0)).all()


@pytest.mark.parametrize("indexed", [False, True])
def test_a_tied_model_that_stores_only_its_head(tmp_path, indexed):
    base = models.save_language_model(tmp_path / "base", "llama", tie_word_embeddings=True)
    expected, tensors = shards(pack(base, out=tmp_path / "a").out), load_file(base / "model.safetensors")
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    save_file(tensors, base / ("part.safetensors" if indexed else "model.safetensors"))
    if indexed:
        index = {"weight_map": dict.fromkeys(tensors, "part.safetensors")}
        (base / "model.safetensors.index.json").write_text(json.dumps(index))
        (base / "model.safetensors").unlink()
    assert shards(pack(base, out=tmp_path / "b").out) == expected


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [("model.", "_orig_mod.model.", "torch.compile"), ("q_proj.", "q_proj.base_layer.", "merge")],
)
def test_a_model_that_was_saved_inside_a_wrapper(cli, zoo, old, new, remedy):
    weights = shutil.copytree(zoo.llama, Path("base")) / "model.safetensors"
    save_file({name.replace(old, new): each for name, each in load_file(weights).items()}, weights)
    cli("build", "--base", "base").refused("lack", remedy)


@pytest.mark.parametrize("shard_size", ["1GB", "20KB"])
def test_layers_beyond_the_configs_count_are_named(cli, shard_size):
    base = models.save_language_model(Path("base"), "llama", shard_size=shard_size)
    edit_json(base / "config.json", num_hidden_layers=2)
    assert "implies no model.layers.2, so" in cli("pack", base, "--out=packed").succeeded().err


def test_a_pipelines_extra_blocks_are_named_and_its_untapped_layers_are_not(cli, zoo):
    base = shutil.copytree(zoo.klein("even"), Path("base"))
    assert "warning" not in cli("pack", base, "--text-layers=1,1,1", "--out=packed").succeeded().err
    edit_json(base / "transformer/config.json", num_single_layers=1)
    assert "implies no single_transformer_blocks.1" in cli("pack", base, "--out=packed").succeeded().err


def test_an_adapter_in_the_bases_folder_is_not_dropped_silently(cli, zoo):
    for source in (zoo.llama, zoo.tone):
        shutil.copytree(source, "both", dirs_exist_ok=True)
    assert "also holds an adapter" in cli("build", "--base", "both").succeeded().err
    assert "also holds an adapter" not in cli("build", "both", "--base", "both").succeeded().err


def test_a_path_in_modelscopes_cache_names_its_model():
    [guess] = repositories_for("/root/.cache/modelscope/hub/models/Qwen/Qwen3-ASR-1___7B")
    assert guess.name == "Qwen/Qwen3-ASR-1.7B"


def test_only_what_runs_is_shipped(zoo, tmp_path):
    pack(zoo.klein("even"), out=tmp_path / "klein")
    names = " ".join(PackedFolder(LocalFiles(tmp_path / "klein")).entries)
    assert "text_encoder.model.layers.2." in names
    assert not any(unused in names for unused in ("model.layers.3.", "lm_head", "model.norm"))
    pack(models.save_language_model(tmp_path / "tied", "llama", tie_word_embeddings=True), out=tmp_path / "once")
    assert "lm_head.weight.q" not in PackedFolder(LocalFiles(tmp_path / "once")).entries


def test_the_plan_for_klein_4b(shared):
    plan = Klein().plan(open_source(shared / "klein-4b"), {})
    counts = [sum(torch.Size(each.shape).numel() for each in part.tensors) / 1e9 for part in plan.components]
    assert counts == pytest.approx([2.725 + 0.389, 3.876, 0.050 + 0.034], abs=0.001)
    assert plan.defaults | {"text_layers": [9, 18, 27], "prompt_length": 512, "steps": 4, "width": 512} == plan.defaults


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_parameters": {"rope_type": "from_the_future", "factor": 4}}, "rope_type"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "dynamic"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures"),
        ({"layer_types": ["sliding_attention"] * 3}, "layer_types"),
        ({"model_type": "mixtral"}, "mixtral model, which webpack-lora cannot run"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"intermediate_size": 81}, "gate_proj.weight is .80, 48."),
        ({"num_hidden_layers": 4}, "lack model.layers.3"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers should be at most"),
        ({"tie_word_embeddings": True}, "the weights differ"),
    ],
)
def test_a_language_models_option_is_refused_by_name(zoo, tmp_path, changes, named):
    base = shutil.copytree(zoo.llama, tmp_path / "base")
    edit_json(base / "config.json", **changes)
    with pytest.raises(InputError, match=named):
        pack(base, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("model_index.json", "_class_name", "StableDiffusionPipeline"),
        ("transformer/config.json", "patch_size", 2),
        ("transformer/config.json", "axes_dims_rope", [8, 8, 8]),
        ("transformer/config.json", "joint_attention_dim", 100),
        ("vae/config.json", "act_fn", "relu"),
        ("scheduler/scheduler_config.json", "use_karras_sigmas", True),
        ("scheduler/scheduler_config.json", "stochastic_sampling", True),
    ],
)
def test_a_pipelines_option_is_refused_by_name(zoo, tmp_path, file, key, value):
    base = shutil.copytree(zoo.klein("even"), tmp_path / "base")
    edit_json(base / file, **{key: value})
    with pytest.raises(InputError, match=value if key == "_class_name" else key):
        pack(base, out=tmp_path / "out")


def test_a_config_as_an_editor_saves_it(zoo, tmp_path):
    base = shutil.copytree(zoo.llama, tmp_path / "modèle de base")
    edit_json(base / "config.json", hidden_size="48", rms_norm_eps="1e-06", tie_word_embeddings="false")
    text = (base / "config.json").read_text().replace(",", ",\r\n")
    (base / "config.json").write_bytes(text.encode("utf-8-sig"))
    pack(base, out=tmp_path / "edited")
    pack(zoo.llama, out=tmp_path / "clean")
    assert contents(tmp_path / "edited") == contents(tmp_path / "clean")


def test_weights_that_are_not_finite_or_already_quantised(zoo, tmp_path):
    base, name = shutil.copytree(zoo.llama, tmp_path / "base"), "model.layers.1.mlp.up_proj.weight"
    tensors = load_file(zoo.llama / "model.safetensors")
    for values, cause in ((tensors[name] / 0, "NaN or infinity"), (tensors[name].to(torch.int8), "already quantised")):
        save_file(tensors | {name: values}, base / "model.safetensors")
        with pytest.raises(InputError, match=f"{name} holds .*{cause}"):
            pack(base, out=tmp_path / "out")


def test_licences_travel_with_the_weights(zoo, tmp_path):
    base = shutil.copytree(zoo.llama, tmp_path / "base")
    (base / "LICENSE.md").write_text("Terms")
    (base / "README.md").write_bytes(b"---\r\nlicense: mit\r\n---\r\n")
    pack(base, out=tmp_path / "out")
    assert (tmp_path / "out" / "LICENSE.md").read_text() == "Terms"
    assert read_json(tmp_path / "out" / "manifest.json")["license"] == "mit"
