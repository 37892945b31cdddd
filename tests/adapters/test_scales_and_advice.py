"""A recorded scale is used or named, and advice leads to the right update."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import peft
import pytest
import torch
from support import models
from support.packed import assert_close, read_updates
from support.trainers import save
from webpack_lora import pack
from webpack_lora.adapters.peft_options import KNOWN_OPTIONS

LAYER = "transformer_blocks.0.attn.to_q"
A, B = (torch.randn(shape, generator=torch.Generator().manual_seed(0)) for shape in ((4, 32), (32, 4)))
HEADER = {"lora_adapter_metadata": json.dumps({"transformer.r": 4, "transformer.lora_alpha": 1})}


def pair(module, name=""):
    return {f"{module}.lora_A{name}.weight": A, f"{module}.lora_B{name}.weight": B}


def packed(cli, *arguments):
    """The warnings, and the one update."""
    said = cli("pack", *arguments, "--out", "out").succeeded().err
    [update] = read_updates(Path("out")).values()
    return [line for line in said.splitlines() if line.startswith("warning")], {"layer": update}


@pytest.mark.parametrize("prefix", ["transformer.", "diffusion_model.", "base_model.model.", "unet.", ""])
def test_a_header_gives_the_scale_whatever_the_prefix(cli, prefix):
    warnings, update = packed(cli, save(Path("a.safetensors"), pair(prefix + LAYER), HEADER))
    assert_close(update, {"layer": B @ A / 4})
    assert warnings == []


def test_a_text_encoder_takes_its_own_scale_from_the_header(cli):
    settings = {"transformer.lora_alpha": 1, "text_encoder.lora_alpha": 8}
    file = save(
        Path("a.safetensors"), pair("text_encoder.text_model.fc1"), {"lora_adapter_metadata": json.dumps(settings)}
    )
    assert_close(packed(cli, file)[1], {"layer": B @ A * 2})


@pytest.mark.parametrize(
    ("metadata", "beside", "more"),
    [
        ({"alpha": "1"}, {}, {}),
        ({"lora_alpha": "1.0"}, {}, {}),
        ({"ss_network_alpha": "1"}, {}, {}),
        ({"lora_scale": "0.25"}, {}, {}),
        ({"lora_config": json.dumps({"r": 4, "lora_alpha": 1})}, {}, {}),
        (None, {"adapter_config": {"r": 4, "lora_alpha": 1}}, {}),
        (HEADER, {}, {f"transformer.{LAYER}.alpha": torch.tensor(4.0)}),
        ("pickle", {}, {}),
    ],
    ids=str,
)
def test_a_scale_that_is_not_used_is_named_with_the_flag_that_uses_it(cli, metadata, beside, more):
    file, tensors = Path("a.safetensors"), pair(f"transformer.{LAYER}") | more
    if metadata == "pickle":
        torch.save({"state_dict": tensors, "config": {"lora_alpha": 1}, "step": 7}, file)
    else:
        save(file, tensors, metadata, **beside)
    [warning], update = packed(cli, file)
    assert_close(update, {"layer": B @ A})
    warnings, update = packed(cli, file, *re.search(r"--alpha \d+", warning)[0].split())
    assert_close(update, {"layer": B @ A / 4})
    assert warnings == []


def test_records_that_agree_or_are_no_scales_cost_no_warning(cli):
    metadata = {"ss_network_alpha": "2", "ss_tag_frequency": json.dumps({"set": {"alpha": 9, "scale": 3}})}
    tensors = pair(f"transformer.{LAYER}") | {f"transformer.{LAYER}.alpha": torch.tensor(2)}
    assert packed(cli, save(Path("a.safetensors"), tensors, metadata | {"ss_guidance_scale": "3.5"}))[0] == []
    torch.save({"model": tensors, "scaler": {"scale": 65536.0}, "optimizer": {"alpha": 0.99}}, "a.pt")
    assert packed(cli, "a.pt")[0] == []
    # With rank 4, this would agree if the adapter were rank-stabilised.
    assert packed(cli, save(Path("a.safetensors"), pair(f"transformer.{LAYER}"), {"alpha": "2"}))[0] != []


def test_an_alpha_pattern_that_matches_nothing_is_named(cli):
    settings = {"transformer.lora_alpha": 4, "transformer.alpha_pattern": {"attn.to_out.0": 1}}
    header = {"lora_adapter_metadata": json.dumps(settings)}
    [warning], _ = packed(
        cli, save(Path("a.safetensors"), pair("diffusion_model.double_blocks.0.img_attn.proj"), header)
    )
    assert "attn.to_out.0" in warning


def test_an_infinite_alpha_matters_only_where_it_is_used(cli):
    alpha, w1, w2 = {f"{LAYER}.alpha": torch.tensor(1e10).half()}, A[:, :4], B[:8].repeat(1, 2)
    lokr = save(Path("lokr.safetensors"), {f"{LAYER}.lokr_w1": w1, f"{LAYER}.lokr_w2": w2} | alpha)
    assert_close(packed(cli, lokr)[1], {"layer": torch.kron(w1.contiguous(), w2)}, within=0.02)
    lora = save(Path("lora.safetensors"), pair(LAYER) | alpha)
    cli("pack", lora, "--out", "out").refused("is inf", "--alpha")
    assert_close(packed(cli, lora, "--alpha", 2)[1], {"layer": B @ A / 2})


def test_the_options_that_are_not_known_are_those_that_change_what_an_adapter_is():
    configs = (peft.LoraConfig, peft.LoKrConfig, peft.LoHaConfig)
    assert {field.name for config in configs for field in dataclasses.fields(config)} - KNOWN_OPTIONS == {
        *("alora_invocation_tokens", "arrow_config", "kasa_config", "layer_replication", "monteclora_config"),
        *("target_parameters", "use_bdlora", "use_qalora"),
    }


@pytest.mark.parametrize("start", ["nora", "mica", "orthogonal"])
def test_an_initialisation_that_leaves_the_base_alone(tmp_path, start):
    network = models.language_model("llama")
    folder = models.save_peft_adapter(tmp_path / "a", network, init_lora_weights=start, target_modules=["v_proj"])
    merged, base = network.model.layers[0].self_attn.v_proj, models.language_model("llama").model.layers[0]
    merged.merge()
    name, change = "model.layers.0.self_attn.v_proj", (merged.weight - base.self_attn.v_proj.weight).detach()
    assert_close({name: read_updates(pack(folder, out=tmp_path / "out").out)[name]}, {name: change})


@pytest.mark.parametrize("other", ["style", "to_q", "first_2"])
def test_the_advice_for_several_adapters_keeps_one_whole(cli, other):
    tensors = pair(LAYER, ".first") | {name: value * 3 for name, value in pair(LAYER, f".{other}").items()}
    outcome = cli("pack", file := save(Path("a.safetensors"), tensors), "--out", "out")
    outcome.refused("several adapters")
    if other == "to_q":
        assert "--skip" not in outcome.err
    else:
        assert_close(packed(cli, file, *shlex.split(outcome.err.partition(" add ")[2]))[1], {"layer": B @ A})


def test_what_no_training_changes_and_an_equal_twin_are_left_out(cli):
    more = {
        "rope_freqs.weight": torch.ones(8),
        f"{LAYER}.lora_velora_embed": torch.ones(8),
        "model.rotary_emb.inv_freq": torch.ones(8),
        f"{LAYER}.lora_down.weight": A,
    }
    assert_close(packed(cli, save(Path("a.safetensors"), pair(LAYER) | more))[1], {"layer": B @ A})
    save(Path("a.safetensors"), pair(LAYER) | {f"{LAYER}.lora_down.weight": -A})
    cli("pack", "a.safetensors", "--out", "out").refused("two different tensors")


@pytest.mark.parametrize(
    ("names", "config", "cause"),
    [
        (["layers.0.attn.v_proj.lora_a.weight", "layers.0.attn.v_proj.lora_b.weight"], {}, "torchtune's own names"),
        (["prompt_embeddings"], {"adapter_config": {"peft_type": "PROMPT_TUNING"}}, "PROMPT_TUNING"),
        ([f"{LAYER}.oft_blocks"], {}, "cannot be represented"),
    ],
)
def test_another_kind_of_adapter_is_not_called_a_whole_model(cli, names, config, cause):
    outcome = cli("pack", save(Path("a/adapter_model.safetensors"), dict.fromkeys(names, A), **config), "--out", "out")
    outcome.refused(cause)
    assert "--base" not in outcome.err and "--skip" not in outcome.err


def test_layers_past_the_text_encoders_last_tap_are_left_out_by_name(cli, zoo):
    adapter = models.save_peft_adapter(Path("words"), models.klein("even").text_encoder, target_modules=["v_proj"])
    outcome = cli("pack", adapter, "--base", zoo.klein("even"), "--out", "out").succeeded()
    assert "model.layers.3.self_attn.v_proj, which no output depends on" in outcome.err
    cli("pack", adapter, "--out", "whole").succeeded()
    assert "model.layers.3." in cli("build", "whole", "--base", zoo.klein("even")).succeeded().err
    assert read_updates(Path("_site/web_weights_words")).keys() == read_updates(Path("out")).keys()
    assert sorted(read_updates(Path("out"))) == [f"model.layers.{i}.self_attn.v_proj" for i in range(3)]
