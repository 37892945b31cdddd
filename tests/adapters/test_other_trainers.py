"""Files with the names and settings that Tinker, mlx-lm, Unsloth, ms-swift, OneTrainer and LyCORIS give them."""

import json
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file
from support import language_models, models
from support.packed import assert_close, read_entries, read_updates
from support.trainers import save
from webpack_lora import pack

RANK = 4
CONFIG = {"peft_type": "LORA", "r": RANK, "lora_alpha": 2 * RANK}
Q = "model.layers.0.self_attn.q_proj"


def factors(outputs, inputs=48):
    return torch.randn(RANK, inputs), torch.randn(outputs, RANK)


def product(pair):
    return 2 * pair[1] @ pair[0]


def as_peft(pairs, **config):
    tensors = {
        f"base_model.model.{name}.lora_{letter}.weight": factor
        for name, pair in pairs.items()
        for letter, factor in zip("AB", pair, strict=True)
    }
    return save(Path("adapter/adapter_model.safetensors"), tensors, adapter_config=CONFIG | config).parent


def as_mlx(pairs):
    tensors = {
        f"{name}.lora_{letter}": factor.T
        for name, pair in pairs.items()
        for letter, factor in zip("ab", pair, strict=True)
    }
    return save(Path("adapter/adapters.safetensors"), tensors, adapter_config={"lora_parameters": {"scale": 2}}).parent


def packed(cli, *arguments):
    """The warnings, and the updates."""
    said = cli("pack", *arguments, "--out", "out").succeeded().err
    return [line for line in said.splitlines() if line.startswith("warning")], read_updates(Path("out"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", ["model.unembed_tokens", "model.embed_tokens", "model.language_model.embed_tokens"])
def test_tinkers_head_as_it_is_downloaded_and_as_it_is_exported(cli, zoo, name):
    head = factors(json.loads((zoo.llama / "config.json").read_text())["vocab_size"])
    warnings, updates = packed(cli, as_peft({name: head}), "--base", zoo.llama)
    assert_close(updates, {"lm_head": product(head)})
    assert ["Tinker" in warning for warning in warnings] == ([] if "unembed" in name else [True])


def test_a_file_that_has_a_head_of_its_own_is_not_tinkers(cli, zoo):
    tokens = json.loads((zoo.llama / "config.json").read_text())["vocab_size"]
    pairs = {"model.embed_tokens": factors(tokens), "lm_head": factors(tokens)}
    warnings, updates = packed(cli, as_peft(pairs), "--base", zoo.llama)
    assert_close(updates, {name: product(pair) for name, pair in pairs.items()})
    assert warnings == []


def test_tinker_trains_the_parts_of_qwen3_5s_fused_layer_apart(cli, tmp_path):
    base = language_models.save(tmp_path / "base", "Qwen3.5")
    parts = {f"model.layers.0.linear_attn.in_proj_{x}": factors(rows) for x, rows in (("q", 24), ("k", 24), ("v", 90))}
    expected = {"model.language_model.layers.0.linear_attn.in_proj_qkv": torch.cat([*map(product, parts.values())])}
    assert_close(packed(cli, as_peft(parts), "--base", base)[1], expected)
    assert "blocks" not in json.loads(Path("out/manifest.json").read_text())

    pack(as_peft(parts), out="alone")
    assert_close(packed(cli, "alone", "--base", base)[1], expected)
    parts.popitem()
    cli("pack", as_peft(parts), "--base", base, "--out", "no").refused("in_proj_k", "needs all of them")


@pytest.mark.parametrize("family", ["Granite 3", "Granite 4"])
def test_mlx_cuts_the_mlp_of_granite_4_in_two(cli, tmp_path, family):
    width = 72 if family == "Granite 4" else 80
    pairs = {"mlp.gate_proj": factors(width), "mlp.up_proj": factors(width), "mlp.down_proj": factors(48, width)}
    expected = {name: product(pair) for name, pair in pairs.items()}
    if family == "Granite 4":
        gate, up, down = expected.values()
        expected = {"shared_mlp.input_linear": torch.cat([gate, up]), "shared_mlp.output_linear": down}
    adapter = as_mlx({f"model.layers.1.{name}": pair for name, pair in pairs.items()})
    updates = packed(cli, adapter, "--base", language_models.save(tmp_path / "base", family))[1]
    assert_close(updates, {f"model.layers.1.{name}": update for name, update in expected.items()})


def test_mlx_on_gpt2(cli, tmp_path):
    pair, base = factors(144), language_models.save(tmp_path / "base", "GPT-2")
    updates = packed(cli, as_mlx({"model.h.0.attn.c_attn": pair}), "--base", base)[1]
    assert_close(updates, {"transformer.h.0.attn.c_attn": product(pair)})


def test_unsloth_studio_adds_a_label_to_the_config(cli):
    pair = factors(48)
    warnings, updates = packed(cli, as_peft({Q: pair}, unsloth_training_method="qlora"))
    assert_close(updates, {Q: product(pair)})
    assert warnings == []


def test_a_tower_that_ms_swift_trained_in_full_is_named(cli):
    folder = as_peft({Q: factors(48)})
    save(folder / "vit.safetensors", {"base_model.model.thinker.audio_tower.proj1.weight": torch.ones(4, 4)})
    [warning] = packed(cli, folder)[0]
    assert "vit.safetensors is not read" in warning


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("method", "rank"), [(peft.LoHaConfig, 2), (peft.LoKrConfig, 2), (peft.LoKrConfig, 8)], ids=["LoHa", "LoKr", "full"]
)
def test_pefts_lokr_and_loha_keep_their_scale_beside_the_file(cli, method, rank):
    config = method(r=rank, alpha=4 * rank, target_modules=["q_proj"], init_weights=False)
    adapted = peft.get_peft_model(models.language_model("llama"), config)
    expected = {
        name: layer.get_delta_weight("default").detach()
        for name, layer in adapted.base_model.model.named_modules()
        if name.endswith("q_proj")
    }
    adapted.save_pretrained("adapter")
    Path("adapter/adapter_model.safetensors").rename("adapter/mine.safetensors")
    warnings, updates = packed(cli, "adapter")
    assert_close(updates, expected, within=0.02)
    assert warnings == []

    Path("adapter/adapter_config.json").unlink()
    [warning] = packed(cli, "adapter")[0]
    assert "no settings beside it, so its scale is taken as 1" in warning


def test_a_lokr_with_full_factors_says_what_it_cannot_apply(cli):
    tensors = {f"{Q}.lokr_w1": torch.randn(4, 4), f"{Q}.lokr_w2": torch.randn(12, 12), f"{Q}.alpha": 64.0}

    def warnings(rs_lora, *flags):
        header = {"ss_network_args": json.dumps({"rs_lora": rs_lora}), "ss_network_dim": "16"}
        return packed(cli, save(Path("a.safetensors"), tensors, header), *flags)[0]

    assert warnings("False") == []
    assert ["rs_lora" in each for each in warnings("True")] == [True]
    assert ["--alpha does not apply" in each for each in warnings("False", "--alpha", 8)] == [True]


@pytest.mark.parametrize(
    ("fused", "parts"),
    [
        ("diffusion_model.double_blocks.0.img_attn.qkv", "to_{}"),
        ("transformer.transformer_blocks.0.attn.qkv", "to_{}"),
        ("transformer.transformer_blocks.0.attn.to_qkv", "to_{}"),
        ("transformer.transformer_blocks.0.attn.added_qkv", "add_{}_proj"),
        ("transformer.transformer_blocks.0.attn.to_added_qkv", "add_{}_proj"),
    ],
)
def test_onetrainers_dora_normalises_the_columns_of_a_fused_layer(cli, zoo, fused, parts):
    base, layers = zoo.klein("even"), [f"transformer_blocks.0.attn.{parts.format(x)}" for x in "qkv"]
    weights = load_file(base / "transformer" / "diffusion_pytorch_model.safetensors")
    weight = torch.cat([weights[f"{layer}.weight"].float() for layer in layers])
    a, b = factors(*weight.shape)
    moved = weight + b @ a / 100
    magnitude = moved.norm(dim=0, keepdim=True) * (1 + torch.randn(1, weight.shape[1]) / 5)
    tensors = {"lora_A.weight": a, "lora_B.weight": b, "alpha": RANK / 100, "dora_scale": magnitude}
    file = save(Path("a.safetensors"), {f"{fused}.{role}": values for role, values in tensors.items()})
    expected = (magnitude * moved / moved.norm(dim=0) - weight).chunk(3)
    assert_close(packed(cli, file, "--base", base)[1], dict(zip(layers, expected, strict=True)), within=0.015)


@pytest.mark.parametrize("prefix", ["text_encoders.qwen3_4b.transformer.model.", "lora_te_model_"])
def test_a_text_encoders_last_norm_is_left_out(cli, zoo, prefix):
    own = "layers.0.input_layernorm" if prefix.endswith(".") else "layers_0_input_layernorm"
    a, b = factors(256, 128)
    tensors = {f"{prefix}norm.diff": torch.randn(64), f"{prefix}{own}.diff": torch.randn(64)}
    tensors |= {"diffusion_model.norm_out.linear.lora_A.weight": a, "diffusion_model.norm_out.linear.lora_B.weight": b}
    [warning], updates = packed(cli, save(Path("a.safetensors"), tensors), "--base", zoo.klein("even"))
    assert "model.norm, which no output depends on" in warning
    assert_close(updates, {"norm_out.linear": b @ a})
    assert sum("input_layernorm" in name for name in read_entries(Path("out"))) == 1
