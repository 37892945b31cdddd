"""PEFT's features. The oracle is PEFT's own forward pass, one layer at a time."""

import json
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from diffusers import Flux2KleinPipeline
from safetensors.torch import load_file
from support import models
from support.packed import assert_close, read_entries, read_matrices, read_updates, relative, shards
from support.trainers import save
from support.zoo import edit_json, read_json
from webpack_lora import InputError, build, pack

SOME = ["q_proj", "v_proj", "down_proj"]
# "proj" matches nothing, because a pattern starts after a dot.
pytestmark = pytest.mark.filterwarnings("ignore:The following rank_pattern keys did not match")
PATTERNS = {
    "rank_pattern": {r"layers\.1\..*q_proj": 2, "q_proj": 6, "proj": 9},
    "alpha_pattern": {"^model.layers.2.mlp.down_proj": 1, "v_proj": 20},
}
CONFIGS = {
    "patterns": peft.LoraConfig(r=4, lora_alpha=6, target_modules=SOME, **PATTERNS),
    "rslora": peft.LoraConfig(r=4, lora_alpha=6, use_rslora=True, target_modules=SOME, **PATTERNS),
    "dora": peft.LoraConfig(r=4, lora_alpha=9, use_dora=True, target_modules=[*SOME, "lm_head"], **PATTERNS),
    "lora_bias": peft.LoraConfig(r=4, lora_alpha=9, lora_bias=True, target_modules=SOME),
    "embedding": peft.LoraConfig(r=4, lora_alpha=9, target_modules=["embed_tokens", "lm_head", "q_proj"]),
    "dora on an embedding": peft.LoraConfig(r=4, use_dora=True, target_modules=["embed_tokens", "v_proj"]),
    "saved biases": peft.LoraConfig(r=4, bias="all", target_modules=SOME),
    "modules_to_save": peft.LoraConfig(r=4, modules_to_save=["o_proj"], target_modules=SOME),
    "lokr": peft.LoKrConfig(r=3, alpha=5, target_modules=SOME),
    "lokr with whole factors": peft.LoKrConfig(r=30, alpha=5, target_modules=SOME),
    "loha": peft.LoHaConfig(r=3, alpha=5, target_modules=SOME, alpha_pattern={"v_proj": 2}),
}


@torch.no_grad()
def trained(network, config):
    adapted, generator = peft.get_peft_model(network, config), torch.Generator().manual_seed(0)
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.add_(torch.randn(parameter.shape, generator=generator) * 0.1)
    return adapted.eval()


@torch.no_grad()
def behaviour(network, plain):
    """The matrix and the bias that each layer acts as, found by running it."""
    found = {}
    for name, module in plain.named_modules():
        layer = network.get_submodule(name)
        if isinstance(module, torch.nn.Embedding):
            found[name] = (layer(torch.arange(module.num_embeddings)).double().numpy(), np.zeros(1))
        elif isinstance(module, torch.nn.Linear | transformers.Conv1D):
            inputs = getattr(module, "in_features", len(module.weight))
            bias = layer(torch.zeros(1, inputs))
            found[name] = ((layer(torch.eye(inputs)) - bias).T.double().numpy(), bias[0].numpy())
    return found


def assert_acts_alike(folder, adapted, plain, within=0.015):
    before, after = behaviour(plain, plain), behaviour(adapted, plain)
    entries, updates = read_entries(folder), read_updates(folder)
    assert updates.keys() <= before.keys()
    for name, (weight, bias) in before.items():
        ours = updates.get(name, 0) + entries.get(f"{name}.gain", np.zeros(1))[:, None] * weight
        theirs = after[name][0] - weight
        assert np.linalg.norm(ours - theirs) <= within * np.linalg.norm(theirs) + 1e-5, name
        assert np.allclose(bias + entries.get(f"{name}.bias", 0), after[name][1], atol=1e-5), name


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return models.save_language_model(tmp_path_factory.mktemp("qwen"), "qwen2")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")
@pytest.mark.parametrize("feature", CONFIGS)
def test_a_feature_saved_and_as_a_raw_state_dict(qwen, tmp_path, feature):
    adapted = trained(models.language_model("qwen2"), CONFIGS[feature])
    adapted.save_pretrained(tmp_path / "saved")
    pack(tmp_path / "saved", base=qwen, out=tmp_path / "packed")
    assert_acts_alike(tmp_path / "packed", adapted.base_model.model, models.language_model("qwen2"))

    # With the adapter's name in each key, and the whole frozen base.
    (tmp_path / "saved" / "adapter_model.safetensors").unlink()
    torch.save(adapted.state_dict(), tmp_path / "saved" / "adapter_model.bin")
    pack(tmp_path / "saved", base=qwen, out=tmp_path / "raw")
    assert shards(tmp_path / "raw") == shards(tmp_path / "packed")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")
@pytest.mark.parametrize("feature", ["patterns", "dora", "lora_bias", "embedding", "saved biases", "loha"])
def test_peft_loads_what_unpack_writes(cli, qwen, tmp_path, feature):
    trained(models.language_model("qwen2"), CONFIGS[feature]).save_pretrained(tmp_path / "saved")
    pack(tmp_path / "saved", base=qwen, out=tmp_path / "packed")
    assert "PEFT" in cli("unpack", tmp_path / "packed", "--out", tmp_path / "back", "--base", qwen).succeeded().out
    loaded = peft.PeftModel.from_pretrained(models.language_model("qwen2"), tmp_path / "back")
    assert_acts_alike(tmp_path / "packed", loaded.base_model.model, models.language_model("qwen2"), within=1e-4)


@pytest.mark.parametrize("dora", [False, True])
def test_diffusers_loads_what_unpack_writes(cli, zoo, tmp_path, dora):
    source = models.save_diffusers_adapter(
        tmp_path / "saved", models.klein("even").transformer, r=8, use_dora=dora, rank_pattern={"to_q": 3}
    )
    pack(source, base=zoo.klein("even"), out=tmp_path / "packed")
    entries = read_json(tmp_path / "packed/manifest.json")["entries"]
    assert {entry["shape"][0] for entry in entries if "A.q" in entry["name"]} == {3, 8}
    cli("unpack", tmp_path / "packed", "--out", tmp_path / "back", "--base", zoo.klein("even")).succeeded()
    pipeline = Flux2KleinPipeline.from_pretrained(zoo.klein("even"))
    pipeline.load_lora_weights(tmp_path / "back")
    assert_acts_alike(tmp_path / "packed", pipeline.transformer, models.klein("even").transformer, within=1e-4)


def test_unpack_names_what_it_needs(cli, zoo):
    cli("unpack", zoo.chat_site, "--out", "x").refused("web_weights_manner, web_weights_tone")
    cli("unpack", zoo.tone, "--out", "x").refused("not a packed adapter")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dora_on_a_model_that_we_cannot_run_and_that_stores_its_weights_transposed(cli, tmp_path):
    def gpt2():
        return models.randomise(
            transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2)), 0
        )

    gpt2().save_pretrained(tmp_path / "gpt2")
    adapted = trained(gpt2(), peft.LoraConfig(use_dora=True, fan_in_fan_out=True, target_modules=["c_attn", "c_proj"]))
    adapted.save_pretrained(tmp_path / "saved")
    cli("pack", tmp_path / "saved", "--out", "no").refused("DoRA", "--base")
    pack(tmp_path / "saved", base=tmp_path / "gpt2", out=tmp_path / "packed")
    assert_acts_alike(tmp_path / "packed", adapted.base_model.model, gpt2())


@pytest.mark.parametrize("axis", [0, 1], ids=["by column", "by row"])
def test_dora_scale_on_either_axis(zoo, tmp_path, axis):
    layer, generator = "model.layers.0.self_attn.q_proj", torch.Generator().manual_seed(0)
    weight = models.language_model("llama").get_submodule(layer).weight.detach()
    a, b = torch.randn(4, 48, generator=generator) / 9, torch.randn(48, 4, generator=generator)
    norms = (weight + b @ a / 4).norm(dim=axis, keepdim=True)
    magnitude = norms * (1 + torch.randn(norms.shape, generator=generator) / 5)
    parts = {"lora_down.weight": a, "lora_up.weight": b, "alpha": 1.0, "dora_scale": magnitude}
    pack(
        save(tmp_path / "x.safetensors", {f"{layer}.{k}": v for k, v in parts.items()}),
        base=zoo.llama,
        out=tmp_path / "p",
    )
    gain = read_entries(tmp_path / "p").get(f"{layer}.gain", np.zeros(1))[:, None]
    expected = magnitude * (weight + b @ a / 4) / norms - weight
    assert relative(read_updates(tmp_path / "p")[layer] + gain * weight.numpy(), expected) < 0.015
    assert gain.any() == (axis == 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("feature", ["dora", "embedding", "lora_bias"])
def test_merge_folds_the_adapter_in_before_rounding(tmp_path, feature):
    def tied():
        return models.language_model("llama", tie_word_embeddings=True)

    base = models.save_language_model(tmp_path / "base", "llama", tie_word_embeddings=True)
    adapted = trained(tied(), CONFIGS[feature])
    adapted.save_pretrained(tmp_path / "saved")
    site = build(tmp_path / "saved", base=base, rank=1, merge=True, out=tmp_path / "site").out
    matrices, entries = (read(site / "web_weights_saved" / "merged") for read in (read_matrices, read_entries))
    for name, (weight, bias) in behaviour(adapted.base_model.model, tied()).items():
        ours = matrices.get(f"{name}.weight", matrices["model.embed_tokens.weight"])
        assert (np.abs(ours - weight) <= np.abs(weight).max(axis=1, keepdims=True) / 253).all(), name
        assert np.allclose(entries.get(f"{name}.bias", 0), bias, atol=1e-5)


def test_the_fused_pairs_of_2023(tmp_path):
    a, b = torch.randn(2 * 3, 10), torch.randn(2 * 10, 3, 1)
    tensors = {
        f"base_model.model.transformer.h.0.qkv.lora_{side}.weight": part
        for side, part in zip("AB", (a, b), strict=True)
    }
    config = {"r": 3, "lora_alpha": 6, "enable_lora": [True, False, True]}
    pack(save(tmp_path / "adapter_model.safetensors", tensors, adapter_config=config), out=tmp_path / "packed")
    q, v = 2 * torch.nn.functional.conv1d(a[None], b, groups=2)[0].unflatten(0, (2, -1))
    assert_close(read_updates(tmp_path / "packed"), {"transformer.h.0.qkv": torch.cat([q, q * 0, v])})


def test_mlx(cli, zoo, tmp_path):
    source = load_file(zoo.manner / "adapter_model.safetensors")
    tensors = {
        name.removeprefix("base_model.model.").removesuffix(".weight").lower(): t.T for name, t in source.items()
    }
    save(tmp_path / "mlx" / "0000100_adapters.safetensors", {name: tensor * 0 for name, tensor in tensors.items()})
    save(tmp_path / "mlx" / "adapters.safetensors", tensors)
    cli("pack", tmp_path / "mlx", "--out", "no").refused("MLX keeps the scale there", "--alpha")
    config = {"lora_parameters": {"rank": 20, "alpha": 7, "scale": 1.5}, "model": str(zoo.llama)}
    (tmp_path / "mlx" / "adapter_config.json").write_text(json.dumps(config))
    pack(zoo.manner, out=tmp_path / "peft")
    assert "give --alpha 10.5" in cli("pack", tmp_path / "mlx", "--out", "warned").succeeded().err
    pack(tmp_path / "mlx", alpha=10.5, out="old")
    scaled = {name: update * 7 / 20 for name, update in read_updates(tmp_path / "peft").items()}
    assert_close(read_updates(Path("old")), scaled)
    assert shards(build(tmp_path / "mlx", out=tmp_path / "site").out / "web_weights_mlx") == shards(tmp_path / "peft")


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4: training changed the base"),
        *(({"init_lora_weights": name}, name) for name in ("corda", "astra", "from_the_future")),
        ({"init_lora_weights": "loftq"}, "the base that LoftQ made"),
        ({"use_bdlora": {"nblocks": 2}}, "use_bdlora"),
        ({"option_from_the_future": "on"}, "option_from_the_future.*not implemented"),
        ({"lora_alpha": 0}, "its alpha is 0.*\n.*--alpha"),
        ({"target_parameters": ["experts.up"]}, "target_parameters"),
        ({"alora_invocation_tokens": [1, 2]}, "alora_invocation_tokens"),
        ({"layer_replication": [[0, 2]]}, "layer_replication"),
        ({"use_qalora": True}, "use_qalora"),
        ({"peft_type": "ADALORA"}, "ADALORA"),
        ({"use_dora": True}, "has no magnitudes"),
        ({"r": 5}, "rank 5, but its tensors have rank 4"),
        ({"lora_alpha": None}, "has no lora_alpha"),
        ({"lora_alpha": 1e300}, "too large for float32"),
        ({"rank_pattern": {"(": 1}}, "not a regular expression"),
    ],
)
def test_what_is_not_a_plain_update_is_refused_by_name(zoo, tmp_path, changes, named):
    edit_json(shutil.copytree(zoo.tone, tmp_path / "adapter") / "adapter_config.json", **changes)
    with pytest.raises(InputError, match=named):
        pack(tmp_path / "adapter", out=tmp_path / "packed")


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("model.norm.weight", (47,), "whose own is [48]"),
        ("model.other_norm.diff", (48,), "no such tensor"),
        ("model.embed_tokens.weight", (331, 40), "is [331, 40]"),
        ("score.weight", (2, 48), "no such tensor"),
        ("model.layers.0.mlp.up_proj.lora_mid.weight", (4, 4), "cannot be represented"),
        ("model.embed_tokens.token_adapter.trainable_tokens_delta", (2, 48), "names 0 tokens"),
        ("model.layers.9.mlp.up_proj.alpha", (), "belongs to no update"),
    ],
)
def test_another_tensor_is_refused_by_name_and_skipping_it_is_not_advised(cli, zoo, tmp_path, name, shape, cause):
    folder = shutil.copytree(zoo.tone, tmp_path / "adapter")
    tensors = load_file(zoo.tone / "adapter_model.safetensors")
    save(folder / "adapter_model.safetensors", tensors | {f"base_model.model.{name}": torch.ones(shape)})
    (outcome := cli("build", folder)).refused(name, cause)
    assert "--skip" not in outcome.err
    assert "Skipping 1 tensors" in cli("build", folder, "--skip", name.replace("model.", "m*l.")).succeeded().err
