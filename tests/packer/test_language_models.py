"""How language models' configs and checkpoints are read, against transformers."""

import json

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from support import language_models, models
from support.packed import read_updates, relative
from support.zoo import contents, edit_json, read_json
from webpack_lora import build, pack
from webpack_lora.bases.component import Component
from webpack_lora.families.decoder.family import DecoderFamily
from webpack_lora.families.llama import Llama
from webpack_lora.families.opening import open_base
from webpack_lora.families.registry import FAMILIES
from webpack_lora.sources.source import open_source
from webpack_lora.support.config import Config
from webpack_lora.support.errors import InputError

DECODERS = [family for family in FAMILIES if isinstance(family, DecoderFamily)]
MULTIMODAL = ["Ministral 3", "Gemma 3", "Gemma 4 E", "Qwen3.5"]


def planned(family, config):
    return family.plan_network(Component("", None, Config(json.loads(json.dumps(config)), "config.json")))


@pytest.mark.parametrize(("kind", "model"), [item for family in DECODERS for item in family.text_models.items()])
def test_the_defaults_are_those_of_transformers(kind, model):
    config = transformers.AutoConfig.for_model(kind, **({"use_sliding_window": True} if "qwen" in kind else {}))
    theirs = config.to_dict() | (getattr(config, "rope_parameters", None) or {})
    assert {key: theirs[key] for key in model.defaults} == model.defaults


@pytest.mark.parametrize(("kind", "whole"), [item for family in DECODERS for item in family.multimodal.items()])
def test_the_defaults_of_whole_models_are_those_of_transformers(kind, whole):
    config = transformers.AutoConfig.for_model(kind)
    assert (config.tie_word_embeddings, config.text_config.model_type) == (whole.tied, whole.text_types[0])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries(
        {"rope_theta": st.floats(100, 1e7), "factor": st.floats(1, 64), "rope_type": st.just("yarn")},
        optional={
            "original_max_position_embeddings": st.integers(16, 40000),
            "attention_factor": st.floats(0.5, 2),
            "mscale": st.floats(0, 2),
            "mscale_all_dim": st.floats(0, 2),
            "beta_fast": st.floats(4, 64),
            "beta_slow": st.floats(0.5, 2),
            "truncate": st.booleans(),
        },
    )
)
def test_yarn_is_transformers(parameters):
    config = transformers.LlamaConfig(rope_parameters=dict(parameters), num_hidden_layers=1)
    expected = transformers.models.llama.modeling_llama.LlamaRotaryEmbedding(config)
    model = planned(Llama(), config.to_dict() | {"rope_parameters": parameters})
    np.testing.assert_allclose(model["rope_frequencies"], expected.inv_freq, rtol=5e-7)
    assert model.get("rope_scale", 1) == pytest.approx(expected.attention_scaling)


def test_a_llama_that_the_first_runtime_would_misread_is_version_2(tmp_path):
    base = language_models.save(tmp_path / "base", "Qwen2 with YaRN and windows")
    assert read_json(pack(base, out=tmp_path / "out").out / "manifest.json")["version"] == 2


@pytest.mark.parametrize("name", MULTIMODAL)
def test_an_adapter_fits_the_whole_model_and_its_text_model_whichever_it_was_trained_on(tmp_path, name):
    bases = {whole: language_models.save(tmp_path / f"base-{whole}", name, whole) for whole in (True, False)}
    for on_whole in (True, False):
        adapter = language_models.save_adapter(tmp_path / f"{on_whole}" / "tone", name, None, on_whole)
        found = [
            pack(adapter, base=base, out=tmp_path / f"out-{on_whole}-{whole}").out for whole, base in bases.items()
        ]
        inside, alone = map(read_updates, found)
        assert all(layer.startswith(("model.language_model.", "lm_head")) for layer in inside)
        assert all(
            np.array_equal(update, alone[layer.replace("language_model.", "")]) for layer, update in inside.items()
        )


def test_a_packed_adapter_takes_its_rows_and_norms_along_and_leaves_idle_layers_out(tmp_path):
    whole, alone = (language_models.save(tmp_path / f"base-{each}", "Gemma 3", each) for each in (True, False))
    saved = ["norm", "embed_tokens", "multi_modal_projector"]
    adapted = get_peft_model(
        language_models.network("Gemma 3"), LoraConfig(target_modules=["q_proj"], modules_to_save=saved)
    )
    models.train_at_random(adapted, 0)
    for module in (adapted.model.model.language_model.norm, adapted.model.model.language_model.embed_tokens):
        module.modules_to_save["default"].weight.data[7] += 1
    adapted.save_pretrained(tmp_path / "adapter")
    packed = pack(tmp_path / "adapter", base=whole, out=tmp_path / "packed").out
    manifest = read_json(build(packed, base=alone, out=tmp_path / "site").out / "web_weights_adapter/manifest.json")
    assert {"model.norm.weight.diff", "model.embed_tokens.rows.q"} <= {entry["name"] for entry in manifest["entries"]}

    plain = language_models.save_adapter(tmp_path / "plain", "Gemma 3", None, target_modules=["q_proj"])
    everything = pack(plain, out=tmp_path / "everything").out
    site = build(everything, base=whole, out=tmp_path / "other-site").out
    assert (len(read_updates(everything)), len(read_updates(site / "web_weights_plain"))) == (4, 3)


def test_gemma_4_leaves_out_the_keys_of_a_layer_that_shares_anothers(tmp_path):
    base = language_models.save(tmp_path / "base", "Gemma 4 E")
    adapter = language_models.save_adapter(tmp_path / "adapter", "Gemma 4 E", base, target_modules=["k_proj"])
    tensors = load_file(adapter / "adapter_model.safetensors")
    tensors |= {
        name.replace("layers.0", "layers.2"): each.clone() for name, each in tensors.items() if "layers.0" in name
    }
    save_file(tensors, adapter / "adapter_model.safetensors")
    assert len(tensors) == 6 and len(read_updates(pack(adapter, base=base, out=tmp_path / "out").out)) == 2


@pytest.mark.parametrize("name", ["openai-community/gpt2", "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B"])
def test_a_published_config_plans_transformers_tensors(name):
    [part] = open_base(open_source(name)).checkpoint.components
    with torch.device("meta"):
        network = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(name))
    expected = {key: tuple(each.shape) for key, each in network.named_parameters()}
    assert {each.name: each.stored_shape or each.shape for each in part.tensors} == expected


@pytest.mark.parametrize("name", ["Gemma 3", "GPT-2"])
def test_a_checkpoint_packs_alike_under_its_old_names_and_in_shards(tmp_path, name):
    newer = language_models.save(tmp_path / "newer", name, save_original_format=False)
    older = language_models.save(tmp_path / "older", name, max_shard_size="40KB")
    if name == "GPT-2":
        language_models.network(name).transformer.save_pretrained(older, max_shard_size="40KB")
    names = read_json(older / "model.safetensors.index.json")["weight_map"]
    assert any(each.startswith(("language_model.model.", "h.")) for each in names)
    shards = [
        {
            file: digest
            for file, digest in contents(pack(base, out=tmp_path / f"{base.name}-out").out).items()
            if "shard" in file
        }
        for base in (newer, older)
    ]
    assert shards[0] == shards[1] != {}


def test_the_text_model_is_taken_out_and_a_turn_ends_with_the_tokenizers_token(tmp_path):
    base = language_models.save(tmp_path / "base", "Qwen3.5")
    edit_json(base / "generation_config.json", eos_token_id=5)
    site = build(base=base, out=tmp_path / "site").out
    assert not [
        entry for entry in read_json(site / "web_weights/manifest.json")["entries"] if "visual" in entry["name"]
    ]
    assert read_json(site / "site.json")["settings"]["stop_tokens"] == [5, models.tokenizer().eos_token_id]


@pytest.mark.parametrize("name", ["Gemma 4 E", "Qwen3.5"])
def test_a_family_that_cannot_train_has_no_panel_and_says_why(cli, tmp_path, name):
    site = build(base=language_models.save(tmp_path / "base", name), out=tmp_path / "site").out
    assert not (site / "assets/train").exists() and 'id="train"' not in (site / "index.html").read_text("utf-8")
    cli("train", site, "--data", "a.jsonl", "--out", "mine").refused(
        language_models.CASES[name][2], "cannot be trained"
    )


def test_a_trained_copy_of_a_matrix_that_gpt2_keeps_transposed(tmp_path):
    base, network = language_models.save(tmp_path / "base", "GPT-2"), language_models.network("GPT-2")
    saved = ["h.0.attn.c_proj", "h.1.mlp.c_fc"]
    adapted = get_peft_model(network, LoraConfig(target_modules=["c_attn"], modules_to_save=saved, fan_in_fan_out=True))
    models.train_at_random(adapted, 0)
    changes = {}
    for name in saved:
        weight = network.transformer.get_submodule(name).modules_to_save["default"].weight
        changes[f"transformer.{name}"] = change = torch.randn(weight.shape[1], 1) @ torch.randn(1, len(weight))
        weight.data += change.T
    adapted.save_pretrained(tmp_path / "adapter")
    updates = read_updates(pack(tmp_path / "adapter", base=base, out=tmp_path / "out").out)
    assert all(relative(updates[name], change.numpy()) < 0.02 for name, change in changes.items())


@pytest.mark.parametrize(
    ("name", "changes", "named"),
    [
        ("Granite 4", {"layer_types": ["attention", "mamba", "attention"]}, "Mamba"),
        ("Granite 4", {"num_local_experts": 4}, "experts"),
        ("Gemma 4", {"enable_moe_block": True}, "experts"),
        ("Gemma 4", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("Gemma 4", {"num_kv_shared_layers": 3}, "num_kv_shared_layers"),
        ("Gemma 3", {"attn_logit_softcapping": 50}, "attn_logit_softcapping"),
        ("Gemma 3", {"layer_types": ["full_attention"]}, "a list of 3"),
        (
            "Phi-4-mini",
            {"rope_scaling": {"type": "su", "short_factor": [1], "long_factor": [1]}},
            "a list of 4 numbers",
        ),
        ("Mistral", {"rope_scaling": {"type": "longrope"}}, "longrope"),
        ("Ministral 3", {"quantization_config": {"quant_method": "fp8"}}, "only float weights"),
        ("Qwen3.5", {"linear_key_head_dim": 6}, "a multiple of 4"),
        ("LFM2", {"conv_L_cache": 10**6}, "conv_L_cache should be at most"),
        ("GPT-2", {"activation_function": "relu"}, "activation_function"),
        ("GPT-2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(name, changes, named):
    config = language_models.network(name, whole=False).config.to_dict()
    [family] = [each for each in DECODERS if config["model_type"] in each.types]
    with pytest.raises(InputError, match=named):
        planned(family, config | changes)
