"""One FLUX.2 update in each trainer's names. The oracle is diffusers' converter for base checkpoints."""

import json

import pytest
import torch
from diffusers.loaders.single_file_utils import convert_flux2_transformer_checkpoint_to_diffusers
from support.packed import assert_close, read_entries, read_updates, shards
from support.trainers import save
from webpack_lora import build, pack

WIDTH, MLP, RANK, SCALE = 128, 384, 4, 0.25
SHAPES = {
    "img_in": (WIDTH, 32),
    "txt_in": (WIDTH, 192),
    "time_in.in_layer": (WIDTH, 256),
    "time_in.out_layer": (WIDTH, WIDTH),
    "double_stream_modulation_img.lin": (6 * WIDTH, WIDTH),
    "double_stream_modulation_txt.lin": (6 * WIDTH, WIDTH),
    "single_stream_modulation.lin": (3 * WIDTH, WIDTH),
    "final_layer.linear": (32, WIDTH),
    "final_layer.adaLN_modulation.1": (2 * WIDTH, WIDTH),
    "single_blocks.1.linear1": (3 * WIDTH + 2 * MLP, WIDTH),
    "single_blocks.1.linear2": (WIDTH, WIDTH + MLP),
    **{
        f"double_blocks.1.{stream}_{name}": shape
        for stream in ("img", "txt")
        for name, shape in {
            "attn.qkv": (3 * WIDTH, WIDTH),
            "attn.proj": (WIDTH, WIDTH),
            "mlp.0": (2 * MLP, WIDTH),
            "mlp.2": (WIDTH, MLP),
        }.items()
    },
}
GENERATOR = torch.Generator().manual_seed(0)


def noise(*shape):
    return torch.randn(shape, generator=GENERATOR)


def converted(matrices):
    weights = convert_flux2_transformer_checkpoint_to_diffusers({f"{name}.weight": m for name, m in matrices.items()})
    return {name.removesuffix(".weight"): matrix for name, matrix in weights.items()}


BFL = {name: (noise(RANK, inputs), noise(outputs, RANK)) for name, (outputs, inputs) in SHAPES.items()}
EXPECTED = converted({name: SCALE * b @ a for name, (a, b) in BFL.items()})
SOURCES = converted({name: torch.full((6, 1), i) for i, name in enumerate(BFL)})
DIFFUSERS = {
    name: (list(BFL.values())[SOURCES[name][0]][0], b)
    for name, b in converted({n: b for n, (_, b) in BFL.items()}).items()
}
PEFT, KOHYA = ("lora_A.weight", "lora_B.weight"), ("lora_down.weight", "lora_up.weight")


def flat(name):
    return name.replace(".", "_")


def musubi(name):
    return name.replace("_attn.", "_attn_").replace("_mlp.", "_mlp_")


# The dialect, its names, a module's prefix and spelling, the two suffixes, and where the scale goes.
DIALECTS = [
    ("diffusers", DIFFUSERS, "transformer.", str, PEFT, "header"),
    ("diffusers", DIFFUSERS, "transformer.", str, PEFT, "folded"),
    ("diffusers", DIFFUSERS, "transformer.base_model.model.", str, PEFT, "alpha"),
    ("PEFT", DIFFUSERS, "base_model.model.", str, PEFT, "config"),
    ("PEFT", DIFFUSERS, "module._orig_mod.", str, ("lora_A.default.weight", "lora_B.default.weight"), "config"),
    ("old diffusers", DIFFUSERS, "transformer.", str, ("lora.down.weight", "lora.up.weight"), "folded"),
    ("old diffusers", DIFFUSERS, "", str, ("lora_linear_layer.down.weight", "lora_linear_layer.up.weight"), "folded"),
    ("kohya", BFL, "lora_unet_", flat, KOHYA, "alpha"),
    ("musubi", BFL, "diffusion_model.", musubi, PEFT, "folded"),
    ("ai-toolkit", BFL, "diffusion_model.", str, PEFT, "folded"),
    ("ai-toolkit", BFL, "diffusion_model.", str, KOHYA, "alpha"),
    ("fal", BFL, "base_model.model.", str, PEFT, "folded"),
    ("OneTrainer", DIFFUSERS, "transformer.", str, KOHYA, "alpha"),
    ("OneTrainer", BFL, "", str, PEFT, "alpha"),
    ("ComfyUI", DIFFUSERS, "lora_transformer_", flat, KOHYA, "alpha"),
    ("ComfyUI", DIFFUSERS, "lycoris_", flat, KOHYA, "alpha"),
]


def write(folder, pairs, prefix, spelling, suffixes, scale):
    tensors = {}
    for name, (a, b) in pairs.items():
        module = prefix + spelling(name)
        tensors |= {f"{module}.{suffixes[0]}": a * (SCALE if scale == "folded" else 1), f"{module}.{suffixes[1]}": b}
        tensors |= {f"{module}.alpha": torch.tensor(SCALE * RANK)} if scale == "alpha" else {}
    config = {"r": RANK, "lora_alpha": SCALE * RANK}
    header = {"lora_adapter_metadata": json.dumps({f"transformer.{key}": value for key, value in config.items()})}
    # Other adapters' settings lie in a downloads folder too, and must not be taken for this one's.
    beside = config if scale == "config" else {"r": RANK, "lora_alpha": 1000}
    return save(folder / "style.safetensors", tensors, header if scale == "header" else None, adapter_config=beside)


@pytest.mark.parametrize("row", DIALECTS, ids=lambda row: f"{row[0]} {row[2]} {row[5]}")
def test_each_dialect_packs_to_the_same_bytes(cli, tmp_path, row):
    file = write(tmp_path / "theirs", *row[1:])
    pack(file, out=tmp_path / "packed")
    assert_close(read_updates(tmp_path / "packed"), EXPECTED)
    pack(write(tmp_path / "plain", *DIALECTS[0][1:]), out=tmp_path / "usual")
    assert shards(tmp_path / "packed") == shards(tmp_path / "usual")
    assert json.loads(cli("inspect", file, "--json").succeeded().out)["dialect"] == f"{row[0]}, in safetensors"


def test_they_fit_the_base(zoo, tmp_path):
    file = write(tmp_path, BFL, "lora_unet_", flat, KOHYA, "alpha")
    assert build(file, base=zoo.klein("even"), out=tmp_path / "site").adapters[0].layers == len(EXPECTED)


def test_guidance_layers_of_flux2_dev(tmp_path):
    pairs = {f"guidance_in.{name}_layer": BFL["time_in.out_layer"] for name in ("in", "out")}
    pack(write(tmp_path, pairs, "lora_unet_", flat, KOHYA, "alpha"), out=tmp_path / "packed")
    assert_close(read_updates(tmp_path / "packed"), converted({name: SCALE * b @ a for name, (a, b) in pairs.items()}))


@pytest.mark.parametrize("module", ["double_blocks.1.img_attn.qkv", "final_layer.adaLN_modulation.1", "img_in"])
@pytest.mark.parametrize("method", ["whole LoKr", "decomposed LoKr", "LoHa", "diff"])
def test_methods_that_are_not_low_rank(tmp_path, module, method):
    outputs, inputs = SHAPES[module]
    w1, (a, b), (c, d) = noise(4, 2), (noise(outputs // 4, 3), noise(3, inputs // 2)), BFL[module][::-1]
    e, f = noise(outputs, RANK), noise(RANK, inputs)
    parts, update = {
        "whole LoKr": ({"lokr_w1": w1, "lokr_w2": a @ b, "alpha": 9999999999.0}, torch.kron(w1, a @ b)),
        "decomposed LoKr": ({"lokr_w1": w1, "lokr_w2_a": a, "lokr_w2_b": b, "alpha": 6.0}, 2 * torch.kron(w1, a @ b)),
        "LoHa": ({"hada_w1_a": c, "hada_w1_b": d, "hada_w2_a": e, "hada_w2_b": f, "alpha": 1}, c @ d * (e @ f) / RANK),
        "diff": ({"diff": c @ d, "diff_b": c[:, 0]}, c @ d),
    }[method]
    file = save(tmp_path / "x.safetensors", {f"diffusion_model.{module}.{key}": value for key, value in parts.items()})
    packed = pack(file, out=tmp_path / "packed").adapter
    assert_close(read_updates(tmp_path / "packed"), converted({module: update}), within=0.015)
    assert packed.rank == {"LoHa": RANK**2, "diff": RANK}.get(method, 6)
    for layer, bias in converted({module: c[:, :1]}).items() if method == "diff" else ():
        assert read_entries(tmp_path / "packed")[f"{layer}.bias"].tolist() == bias[:, 0].tolist()


def test_a_large_loss_needs_the_users_word(cli, tmp_path):
    left, right = noise(4, 4), noise(64, 64)
    file = save(tmp_path / "x.safetensors", {"lycoris_proj_out.lokr_w1": left, "lycoris_proj_out.lokr_w2": right})
    cli("pack", file, "--out", "no").refused("proj_out is not low-rank", "would lose", "--max-error", "--rank")
    values = torch.linalg.svdvals(torch.kron(left, right))
    assert f"({values[16:].norm() / values.norm():.2%} from" in cli("pack", file, "--out", "a", "--rank", 16).out
    within = pack(file, out=tmp_path / "b", max_error=0.03).adapter
    assert 0.028 < within.error <= 0.03 and within.rank > 128


def test_kohyas_names_for_text_encoders_and_convolutions(tmp_path):
    expected = {
        "lora_te_model_layers_10_self_attn_q_proj": "model.layers.10.self_attn.q_proj",
        "lora_te1_text_model_encoder_layers_0_mlp_fc1": "text_encoder.text_model.encoder.layers.0.mlp.fc1",
        "lora_te2_text_model_encoder_layers_0_mlp_fc1": "text_encoder_2.text_model.encoder.layers.0.mlp.fc1",
        "lora_unet_mid_block_attentions_0_transformer_blocks_0_attn1_to_out_0": (
            "mid_block.attentions.0.transformer_blocks.0.attn1.to_out.0"
        ),
        "lora_unet_down_blocks_0_resnets_1_conv1": "down_blocks.0.resnets.1.conv1",
    }
    a, b = noise(2, 5, 3, 3), noise(7, 2, 1, 1)
    tensors = {f"{name}.{suffix}": part for name in expected for suffix, part in zip(KOHYA, (a, b), strict=True)}
    pack(save(tmp_path / "x.safetensors", tensors), out=tmp_path / "packed")
    assert_close(read_updates(tmp_path / "packed"), dict.fromkeys(expected.values(), b.flatten(1) @ a.flatten(1)))


def test_flux1_is_told_apart_by_its_shapes(cli, tmp_path):
    pairs = {"single_blocks.0.linear1": (noise(1, 3072), noise(21504, 1))}
    file = write(tmp_path, pairs, "lora_unet_", flat, KOHYA, "alpha")
    cli("build", file).refused("shapes are those of FLUX.1")
    pack(file, out=tmp_path / "packed")
    assert "single_blocks.0.linear1.lora_A.q" in read_entries(tmp_path / "packed")
