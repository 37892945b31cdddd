"""One Z-Image update in each trainer's names. The oracle is diffusers' converter for base checkpoints."""

import json
from pathlib import Path

import pytest
import torch
from diffusers.loaders.single_file_utils import convert_z_image_transformer_checkpoint_to_diffusers
from peft import LoraConfig, inject_adapter_in_model
from support import models, z_image
from support.packed import assert_close, read_entries, read_updates
from support.trainers import save
from webpack_lora import pack

WIDTH, MLP, RANK, SCALE = 96, 256, 4, 0.25
BLOCK = {
    "attention.qkv": (3 * WIDTH, WIDTH),
    "attention.out": (WIDTH, WIDTH),
    "feed_forward.w1": (MLP, WIDTH),
    "feed_forward.w2": (WIDTH, MLP),
    "feed_forward.w3": (MLP, WIDTH),
}
SHAPES = {
    **{f"{path}.1.{name}": BLOCK[name] for path in ("layers", "noise_refiner", "context_refiner") for name in BLOCK},
    "layers.3.adaLN_modulation.0": (4 * WIDTH, WIDTH),
    "t_embedder.mlp.2": (WIDTH, 1024),
    "cap_embedder.1": (WIDTH, 64),
    "x_embedder": (WIDTH, 32),
    "final_layer.linear": (32, WIDTH),
    "final_layer.adaLN_modulation.1": (WIDTH, WIDTH),
}
GENERATOR = torch.Generator().manual_seed(0)
PEFT, KOHYA = ("lora_A.weight", "lora_B.weight"), ("lora_down.weight", "lora_up.weight")
NAMED = ("lora_A.default.weight", "lora_B.default.weight")


def noise(*shape):
    return torch.randn(shape, generator=GENERATOR)


def converted(matrices):
    weights = convert_z_image_transformer_checkpoint_to_diffusers({f"{name}.weight": m for name, m in matrices.items()})
    return {name.removesuffix(".weight"): matrix for name, matrix in weights.items()}


def flat(name):
    return name.replace(".", "_")


def as_musubi_converts(name):
    """Its convert_lora.py turns every underscore into a dot, and then restores those that it knows."""
    return name.replace("_refiner", ".refiner").replace("adaLN_", "adaLN.")


FUSED = {name: (noise(RANK, inputs), noise(outputs, RANK)) for name, (outputs, inputs) in SHAPES.items()}
SPLIT = {layer: (a, rows) for name, (a, b) in FUSED.items() for layer, rows in converted({name: b}).items()}
IN_BLOCKS = {name: pair for name, pair in SPLIT.items() if ".attention." in name or ".feed_forward." in name}
MODULATED = IN_BLOCKS | {name: pair for name, pair in SPLIT.items() if name.startswith("layers.3.")}
# The trainer, the dialect that is reported, its names, their prefix and spelling, the suffixes, and the scale's place.
DIALECTS = [
    ("diffusers", "diffusers", SPLIT, "transformer.", str, PEFT, "header"),
    ("PEFT", "PEFT", SPLIT, "base_model.model.", str, PEFT, "config"),
    ("ai-toolkit", "ai-toolkit", SPLIT, "diffusion_model.", str, PEFT, "folded"),
    ("musubi-tuner", "kohya", SPLIT, "lora_unet_", flat, KOHYA, "alpha"),
    ("musubi-tuner, converted", "ai-toolkit", MODULATED, "diffusion_model.", as_musubi_converts, PEFT, "folded"),
    ("OneTrainer, legacy", "OneTrainer", SPLIT, "transformer.", str, KOHYA, "alpha"),
    ("OneTrainer, original", "PEFT", SPLIT, "", str, PEFT, "alpha"),
    ("OneTrainer, for ComfyUI", "ai-toolkit", SPLIT, "diffusion_model.", str, PEFT, "alpha"),
    ("DiffSynth", "DiffSynth", IN_BLOCKS, "", str, NAMED, "folded"),
    ("DiffSynth, prefix kept", "DiffSynth", SPLIT, "pipe.dit.", str, NAMED, "folded"),
    ("fused", "ai-toolkit", FUSED, "diffusion_model.", str, PEFT, "folded"),
    ("fused, flattened", "kohya", FUSED, "lora_unet_", flat, KOHYA, "alpha"),
    ("fused, under diffusers' prefix", "diffusers", FUSED, "transformer.", str, PEFT, "header"),
]


def write(folder, pairs, prefix, spelling, suffixes, scale):
    tensors = {}
    for name, (a, b) in pairs.items():
        module = prefix + spelling(name)
        tensors |= {f"{module}.{suffixes[0]}": a * (SCALE if scale == "folded" else 1), f"{module}.{suffixes[1]}": b}
        tensors |= {f"{module}.alpha": torch.tensor(SCALE * len(a))} if scale == "alpha" else {}
    config = {"r": RANK, "lora_alpha": SCALE * RANK}
    header = {"lora_adapter_metadata": json.dumps({f"transformer.{key}": value for key, value in config.items()})}
    beside = {"adapter_config": config} if scale == "config" else {}
    return save(folder / "style.safetensors", tensors, header if scale == "header" else None, **beside)


@pytest.mark.parametrize("row", DIALECTS, ids=lambda row: row[0])
def test_each_dialect_gives_the_same_update_with_and_without_the_base(cli, zoo, tmp_path, row):
    _, dialect, pairs, *form = row
    file = write(tmp_path / "theirs", pairs, *form)
    expected = {name: SCALE * b @ a for name, (a, b) in (SPLIT if pairs is FUSED else pairs).items()}
    for out, flags in (("alone", []), ("fitted", ["--base", z_image.saved(zoo, "even")])):
        assert "warning" not in cli("pack", file, *flags, "--out", tmp_path / out).succeeded().err
        assert_close(read_updates(tmp_path / out), expected)
    assert json.loads(cli("inspect", file, "--json").succeeded().out)["dialect"] == f"{dialect}, in safetensors"


def test_musubis_fused_qkv_holds_three_pairs_and_a_cut_to_their_rank_loses_nothing(tmp_path):
    pairs = {f"layers.0.attention.to_{name}": (noise(RANK, WIDTH), noise(WIDTH, RANK)) for name in "qkv"}
    downs, ups = zip(*pairs.values(), strict=True)
    fused = {"layers.0.attention.qkv": (torch.cat(downs), torch.block_diag(*ups))}
    file = write(tmp_path, fused, "lora_unet_", flat, KOHYA, "alpha")
    for rank in (None, RANK):
        assert pack(file, rank=rank, out=tmp_path / f"{rank}").adapter.cut_error < 1e-3
        assert_close(read_updates(tmp_path / f"{rank}"), {name: SCALE * b @ a for name, (a, b) in pairs.items()})


def test_layers_under_both_their_fused_and_their_split_names_count_once(cli, zoo, tmp_path):
    fused = {name: pair for name, pair in FUSED.items() if name.startswith("layers.1.attention")}
    split = {name: pair for name, pair in SPLIT.items() if name.startswith("layers.1.attention")}
    file = write(tmp_path / "both", fused | split, "lora_unet_", flat, KOHYA, "alpha")
    loaded = z_image.pipeline("even")
    loaded.load_lora_weights(file, adapter_name="default")
    expected = {name: loaded.transformer.get_submodule(name).get_delta_weight("default").detach() for name in split}
    for out, flags in (("alone", []), ("fitted", ["--base", z_image.saved(zoo, "even")])):
        assert cli("pack", file, *flags, "--out", out).succeeded().err.count("only those are used") == 1
        assert_close(read_updates(Path(out)), expected)


def test_what_diffsynth_saves_of_a_model_and_what_unpack_gives_back_to_diffusers(cli, tmp_path):
    config = LoraConfig(r=RANK, lora_alpha=RANK, target_modules=["to_q", "to_k", "to_v", "to_out.0", "w1", "w2", "w3"])
    trained = inject_adapter_in_model(config, z_image.pipeline("even").transformer)
    models.train_at_random(trained, 0)
    tensors = {name: each.detach() for name, each in trained.named_parameters() if each.requires_grad}
    pack(save(tmp_path / "epoch-4.safetensors", tensors), out=tmp_path / "packed")
    cli("unpack", tmp_path / "packed", "--out", tmp_path / "back").succeeded()
    loaded = z_image.pipeline("even")
    loaded.load_lora_weights(tmp_path / "back", adapter_name="default")

    def updates(network):
        adapted = {name: each for name, each in network.named_modules() if hasattr(each, "lora_A")}
        return {name: each.get_delta_weight("default").detach() for name, each in adapted.items()}

    assert_close(updates(loaded.transformer), updates(trained))


def test_the_base_is_known_by_the_adapters_shapes(cli, tmp_path):
    file = write(
        tmp_path, {"layers.29.attention.qkv": (noise(1, 3840), noise(11520, 1))}, "lora_unet_", flat, KOHYA, "alpha"
    )
    assert "Tongyi-MAI/Z-Image-Turbo" in cli("inspect", file).succeeded().out


def test_lumina_2s_qkv_has_unequal_parts_and_is_not_split(cli, zoo, tmp_path):
    file = write(
        tmp_path, {"layers.0.attention.qkv": (noise(1, 2304), noise(3840, 1))}, "lora_unet_", flat, KOHYA, "alpha"
    )
    pack(file, out=tmp_path / "packed")
    assert "layers.0.attention.qkv.lora_A.q" in read_entries(tmp_path / "packed")
    cli("build", file, "--base", z_image.saved(zoo, "even")).refused("no linear layer named layers.0.attention.qkv")


# The writer, then the prefix of the transformer's layers, that of the text encoder's, their spelling and the suffixes.
WITH_TEXT_ENCODER = [
    ("diffusers", "transformer.", "text_encoder.model.", str, PEFT),
    ("diffusers, on a model with no head", "transformer.", "text_encoder.", str, PEFT),
    ("ai-toolkit", "diffusion_model.", "lora_te.model.", str, PEFT),
    ("kohya", "lora_unet_", "lora_te_model_", flat, KOHYA),
    ("kohya, on a model with no head", "lora_unet_", "lora_te1_", flat, KOHYA),
    ("OneTrainer", "transformer.", "text_encoder.model.", str, KOHYA),
    ("ComfyUI", "diffusion_model.", "text_encoders.qwen3_4b.transformer.model.", str, PEFT),
    ("DiffSynth", "pipe.dit.", "pipe.text_encoder.model.", str, NAMED),
]


@pytest.mark.parametrize("family", ["klein", "Z-Image"])
@pytest.mark.parametrize("row", WITH_TEXT_ENCODER, ids=lambda row: row[0])
def test_one_file_adapts_the_transformer_and_every_layer_of_the_text_encoder(cli, zoo, tmp_path, family, row):
    _, prefix, text_prefix, spelling, suffixes = row
    # The transformer's layer has the number of the encoder's last, which no output depends on.
    base, own, width = {
        "klein": (zoo.klein("even"), "transformer_blocks.1.attn.to_q", 128),
        "Z-Image": (z_image.saved(zoo, "even"), "layers.3.attention.to_q", WIDTH),
    }[family]
    pairs = {own: (noise(RANK, width), noise(width, RANK))}
    text = {
        f"layers.{i}.{name}": (noise(RANK, 64), noise(128, RANK))
        for i in range(4)
        for name in ("self_attn.q_proj", "mlp.up_proj")
    }
    modules = {prefix + spelling(own): pairs[own]} | {text_prefix + spelling(name): text[name] for name in text}
    tensors = {
        f"{name}.{end}": part for name, pair in modules.items() for end, part in zip(suffixes, pair, strict=True)
    }
    outcome = cli("pack", save(tmp_path / "both.safetensors", tensors), "--base", base, "--out", tmp_path / "packed")
    assert "which no output depends on" in outcome.succeeded().err
    pairs |= {f"model.{name}": pair for name, pair in text.items() if not name.startswith("layers.3.")}
    assert_close(read_updates(tmp_path / "packed"), {name: b @ a for name, (a, b) in pairs.items()})
