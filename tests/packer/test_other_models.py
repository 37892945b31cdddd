"""Bases that do not run, and adapters for them. Layers come from diffusers' classes, at the published sizes."""

import json
import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import diffusers
import pytest
import torch
from support import models
from support.hub import Hub, serving
from support.trainers import save
from support.zoo import edit_json
from webpack_lora.families.other_models import model_named, model_with_layers
from webpack_lora.families.registry import FAMILIES
from webpack_lora.packing.convert import convert
from webpack_lora.sources import hub as hub_source

SDXL = {
    "cross_attention_dim": 2048,
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    "transformer_layers_per_block": (1, 2, 10),
}
NETWORKS = {
    "Stable Diffusion 1": ("UNet2DConditionModel", {"cross_attention_dim": 768}),
    "Stable Diffusion 2": ("UNet2DConditionModel", {"cross_attention_dim": 1024}),
    "SDXL": ("UNet2DConditionModel", SDXL),
    "Stable Diffusion 3": ("SD3Transformer2DModel", {"num_layers": 24, "num_attention_heads": 24}),
    "FLUX.1": ("FluxTransformer2DModel", {}),
    "FLUX.2-dev": ("Flux2Transformer2DModel", {}),
    "Wan": ("WanTransformer3DModel", {}),
    "HunyuanVideo": ("HunyuanVideoTransformer3DModel", {}),
    "Qwen-Image": ("QwenImageTransformer2DModel", {}),
}
ATTENTION = (".to_q", ".to_k", ".to_v", ".to_out.0")
# One layer of each, as sd-scripts, musubi-tuner and ai-toolkit name them.
TRAINERS_LAYERS = [
    ("Stable Diffusion 1", "lora_unet_down_blocks_0_attentions_0_transformer_blocks_0_attn2_to_k", 320, 768),
    ("SDXL", "lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k", 640, 2048),
    ("Stable Diffusion 3", "lora_unet_joint_blocks_0_x_block_attn_qkv", 4608, 1536),
    ("FLUX.1", "lora_unet_double_blocks_0_img_mlp_0", 12288, 3072),
    ("FLUX.2-dev", "diffusion_model.double_blocks.0.img_attn.qkv", 18432, 6144),
    ("Wan", "lora_unet_blocks_0_self_attn_q", 5120, 5120),
    ("Wan", "diffusion_model.blocks.0.cross_attn.o", 1536, 1536),
    ("HunyuanVideo", "lora_unet_double_blocks_0_img_mlp_fc1", 12288, 3072),
    ("HunyuanVideo", "diffusion_model.single_blocks.0.modulation.linear", 9216, 3072),
    ("Qwen-Image", "lora_unet_transformer_blocks_0_img_mlp_net_0_proj", 12288, 3072),
]


@cache
def layers_of(network, settings="{}"):
    with torch.device("meta"):
        made = getattr(diffusers, network)(**json.loads(settings))
    return {name: tuple(made.get_submodule(name).weight.shape) for name in models.linear_layers(made)}


def adapter_file(layers, path="theirs.safetensors", metadata=None, **others):
    tensors = {}
    for name, (outputs, inputs) in layers.items():
        down, up = ("lora_down", "lora_up") if name.startswith("lora_") else ("lora_A", "lora_B")
        tensors |= {f"{name}.{down}.weight": torch.ones(1, inputs), f"{name}.{up}.weight": torch.ones(outputs, 1)}
    return save(Path(path), tensors | others, metadata)


def assert_told(cli, zoo, source, *words):
    """By `build` with and without a base, by `inspect`, and by what the page runs."""
    told = ("cannot run", *words)
    listed = (*(label for family in FAMILIES for label in family.labels), "`webpack-lora models`")
    cli("build", source).refused(*told, *listed)
    cli("build", source, "--base", zoo.klein("even")).refused(*told, *listed)
    in_page = json.loads(convert(str(source), str(zoo.image_site / "web_weights"), "even", "own", print))["error"]
    for said in (cli("inspect", source).succeeded().out, in_page):
        assert all(word in said for word in told)


@pytest.mark.parametrize("model", NETWORKS)
def test_by_diffusers_layers(cli, zoo, model):
    network, settings = NETWORKS[model]
    layers = layers_of(network, json.dumps(settings))
    assert model_with_layers(layers) == model
    # diffusers' training scripts adapt only the attention.
    prefix = "unet" if network.startswith("UNet") else "transformer"
    chosen = {f"{prefix}.{name}": shape for name, shape in layers.items() if name.endswith(ATTENTION)}
    cli("build", adapter_file(chosen)).refused(f"those of {model},")


@pytest.mark.parametrize(("model", "layer", "outputs", "inputs"), TRAINERS_LAYERS)
def test_by_a_trainers_layers(cli, zoo, model, layer, outputs, inputs):
    file = adapter_file({layer: (outputs, inputs)})
    assert_told(cli, zoo, file, f"those of {model},")
    cli("pack", file, "--out", "packed").succeeded()
    cli("build", "packed").refused(f"those of {model},")


def test_a_published_adapter(cli, shared):
    cli("build", shared / "adapters" / "sd15-old-diffusers").refused("those of Stable Diffusion 1,")


@pytest.mark.parametrize(
    ("network", "settings"),
    [
        ("ZImageTransformer2DModel", {}),
        ("Flux2Transformer2DModel", {"num_attention_heads": 24, "num_layers": 5, "num_single_layers": 20}),
        ("Flux2Transformer2DModel", {"num_attention_heads": 32, "num_layers": 8, "num_single_layers": 24}),
    ],
)
def test_no_model_that_runs_is_taken_for_another(network, settings):
    assert model_with_layers(layers_of(network, json.dumps(settings))) is None


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("Stable Diffusion 1", "sd_v1 stable-diffusion-v1 runwayml/stable-diffusion-v1-5"),
        ("Stable Diffusion 2", "sd_v2_v sd_2.1 stable-diffusion-v2-768-v stabilityai/stable-diffusion-2-1"),
        ("SDXL", "sdxl_base_v1-0 sdxl_1.0 sdxl_ stable-diffusion-xl-v1-base C:\\models\\sd_xl_base_1.0.safetensors"),
        ("Stable Diffusion 3", "sd_3 stable-diffusion-3-5-large stable-diffusion-v3.5 StableDiffusion3Pipeline"),
        ("FLUX.1", "flux1 flux.1 flux-1-dev flux_kontext black-forest-labs/FLUX.1-dev@main FluxPipeline"),
        ("FLUX.2-dev", "flux_2_dev Flux.2-dev Flux2Pipeline"),
        ("Wan", "wan wan_2.2_14b wan2.1 Wan-AI/Wan2.1-T2V-14B WanModel"),
        ("HunyuanVideo", "hunyuan_video hunyuan-video-1.5 tencent/HunyuanVideo"),
        ("Qwen-Image", "qwen_image Qwen-Image-Edit Qwen/Qwen-Image"),
        (None, "zimage z_image Z-Image Tongyi-MAI/Z-Image-Turbo ZImagePipeline Qwen/Qwen3-4B wanda/model"),
        (None, "flux2_klein_4b flux_2_klein_9b Flux.2 black-forest-labs/FLUX.2-klein-4B Flux2Transformer2DModel"),
    ],
)
def test_the_names_that_trainers_and_publishers_write(model, names):
    assert {model_named(name) for name in names.split()} == {model}


def test_by_a_header_a_card_or_a_config(cli, zoo):
    layers = {"transformer.transformer_blocks.9.attn.to_q": (3072, 3072)}
    for key, value in (("ss_base_model_version", "qwen_image"), ("modelspec.architecture", "Qwen-Image/lora")):
        assert_told(cli, zoo, adapter_file(layers, metadata={key: value}), f"{key} names Qwen-Image")
    assert json.loads(cli("inspect", "theirs.safetensors", "--json").out)["base"] == "Qwen-Image"
    cli("build", adapter_file(layers, metadata={"ss_base_model_version": "krea2"})).refused("'krea2'", "--base")
    Path("folder").mkdir()
    adapter_file(layers, "folder/adapter_model.safetensors")
    Path("folder/README.md").write_text("---\nbase_model: black-forest-labs/FLUX.1-dev\n---\n")
    assert_told(cli, zoo, "folder", "its model card names FLUX.1")
    Path("folder/adapter_config.json").write_text('{"r": 1, "lora_alpha": 1, "base_model_name_or_path": "/m/Wan2.2"}')
    assert_told(cli, zoo, "folder", "its config names Wan")


def test_an_adapter_that_fits_is_built_whatever_it_records(cli, zoo):
    layers = {"transformer.transformer_blocks.0.attn.to_q": (128, 128)}
    for stated, warned in (("sd_1.5", False), ("flux1", True)):
        file = adapter_file(layers, metadata={"ss_base_model_version": stated})
        assert ("warning" in cli("build", file, "--base", zoo.klein("even")).succeeded().err) == warned


def test_a_file_that_cannot_be_read_is_told_too(cli):
    layer = "lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k"
    file = adapter_file({layer: (640, 2048)}, **{"lora_unet_input_blocks_3_0_op.lora_mid.weight": torch.ones(1, 1)})
    cli("build", file).refused("lora_mid", "those of SDXL")


def test_a_whole_model_in_one_file(cli, zoo):
    name = "model.diffusion_model.input_blocks.4.1.transformer_blocks.0.attn2.to_k.weight"
    file = save(Path("pony.safetensors"), {name: torch.ones(640, 2048)}, None)
    cli("build", zoo.style, "--base", file).refused("pony.safetensors is SDXL, which webpack-lora cannot run")


@pytest.fixture
def hub(cli, zoo, tmp_path, monkeypatch):
    def publish(repo, **configs):
        folder = server.repos[repo] = tmp_path / "published" / repo
        (folder / "unet").mkdir(parents=True)
        for name in ("model.safetensors", "unet/diffusion_pytorch_model.safetensors"):
            (folder / name).write_text("Gigabytes")
        for name, config in configs.items():
            (folder / f"{name}.json").write_text(json.dumps(config))

    with serving(Hub()) as server:
        server.stand_in(monkeypatch, tmp_path / "hub-cache")
        server.publish = publish
        yield server
    assert [name for name in server.downloads if not name.endswith(".json")] == []


@pytest.mark.parametrize(
    ("repo", "configs", "name"),
    [
        ("lab/pony", {"model_index": {"_class_name": "StableDiffusionXLPipeline"}}, "is SDXL (a StableDiffusionXL"),
        ("lab/mamba", {"config": {"model_type": "mamba"}}, "describes a mamba model"),
        ("lab/video", {"config": {"_class_name": "WanModel", "model_type": "t2v"}}, "describes Wan (a WanModel)"),
        ("tencent/HunyuanVideo", {"config": {"Name": ["HunyuanVideo"]}}, "is HunyuanVideo"),
        ("lab/FLUX.1-dev-single-file", {}, "is FLUX.1"),
    ],
)
def test_a_base_is_refused_before_its_weights_are_downloaded(cli, zoo, hub, repo, configs, name):
    hub.publish(repo, **configs)
    adapter = shutil.copytree(zoo.tone, Path("adapter"))
    edit_json(adapter / "adapter_config.json", base_model_name_or_path=repo)
    for arguments in (
        ["build", "--base", repo],
        ["build", zoo.style, "--base", repo],
        ["build", adapter],
        ["extract", repo, "--base", repo, "--rank", 4, "--out", "lora"],
        *([["build", repo], ["inspect", repo]] if configs else []),
    ):
        cli(*arguments).refused(name, "cannot run", "It runs FLUX.2-klein", "`webpack-lora models`")


def test_nobody_is_sent_to_accept_the_terms_of_a_model_that_does_not_run(cli, hub, monkeypatch):
    for repo in ("black-forest-labs/FLUX.1-dev", "lab/gated"):
        hub.publish(repo, config={})
        hub.gated.add(repo)
    cli("build", "--base", "black-forest-labs/FLUX.1-dev").refused("is FLUX.1", "cannot run")
    listing = hub_source._listing("lab/gated", None)
    for kind, words in (("mamba", "is a mamba model, which"), ("llama", "is gated")):
        described = SimpleNamespace(sha=listing.sha, siblings=listing.siblings, config={"model_type": kind})
        monkeypatch.setattr(hub_source, "_listing", lambda *_, described=described: described)
        cli("build", "--base", "lab/gated").refused(words)


def test_a_whole_model_or_a_wrong_base_for_extract_is_not_downloaded(cli, zoo, hub):
    hub.repos |= {"lab/merged": zoo.llama, "lab/whisper": zoo.whisper}
    cli("build", "lab/merged").refused("is a whole model", "build --base lab/merged")
    cli("extract", "lab/merged", "--base", "lab/whisper", "--rank", 4, "--out", "lora").refused("was not tuned from")


def test_a_language_model_may_be_named_for_a_picture_model(cli, zoo, tmp_path, monkeypatch):
    adapter = shutil.copytree(zoo.tone, Path("adapter"))
    edit_json(adapter / "adapter_config.json", base_model_name_or_path="lab/sdxl-prompt-writer")
    with serving(Hub()) as server:
        server.stand_in(monkeypatch, tmp_path / "hub-cache")
        server.repos["lab/sdxl-prompt-writer"] = zoo.llama
        assert "warning" not in cli("build", adapter).succeeded().err
