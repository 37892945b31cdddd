"""Z-Image's sites against diffusers."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import models, z_image
from support.checks import proven, write_cases
from support.gauges import tuned
from support.pictures import noise
from support.zoo import edit_json, read_json
from webpack_lora import build, verify


@pytest.fixture(scope="module")
def site(zoo):
    """A stack: diffusers' kind on every layer of the transformer, and PEFT's on every layer of the text encoder."""
    pipeline, folder = z_image.pipeline("even"), zoo.root / "z-image-stack"
    style = models.save_diffusers_adapter(folder / "style", pipeline.transformer, lora_alpha=6)
    words = models.save_peft_adapter(folder / "words", pipeline.text_encoder)
    tables = [(style, 0.8), (words, -1.5)]
    toml = "".join(f"[[adapter]]\nsource = '{path}'\nstrength = {value}\nenabled = true\n" for path, value in tables)
    (folder / "stack.toml").write_text(f"steps = 2\n{toml}", "utf-8")
    return build(
        config=folder / "stack.toml", base=z_image.saved(zoo, "even"), converter=False, out=folder / "site"
    ).out


def test_a_stack_on_the_transformer_and_the_text_encoder(site):
    report = verify(site, min_psnr=40)
    assert [check.message for check in report.checks if check.status != "passed"] == []
    engines = {check.subject: check for check in report.checks if check.kind == "engine"}
    assert engines.keys() == {"style:0.8 + words:-1.5", "style:0.8", "words:-1.5"}
    compared = {"text_encoder.model.layers.2", "transformer.context_refiner.1", "transformer.layers.3 (pass 2)"}
    assert compared | {"scheduler (pass 2)", "vae.decoder"} <= engines["style:0.8"].blocks.keys()
    assert any("as diffusers reads" in check.message for check in report.checks)


def test_guidance_long_prompts_and_sizes_that_no_tile_divides_in_chunks_within_a_budget(zoo, tmp_path, monkeypatch):
    adapter = models.save_peft_adapter(tmp_path / "adapter", z_image.pipeline("odd").transformer, r=5, use_rslora=True)
    site = build(adapter, base=z_image.saved(zoo, "odd"), out=tmp_path / "site").out
    # The model has positions for no more.
    assert read_json(site / "site.json")["settings"]["prompt_length"] == 96
    cases = write_cases(
        tmp_path / "cases.json",
        {"prompt": "Zürich and 東京, " * 2, "seed": 2**40 + 7, "size": "36x20", "steps": 3, "guidance": 1.5},
        {"prompt": "Zürich, 東京 and 🦊. " * 12, "size": "32x16", "steps": 1},
        {"prompt": "a", "size": "4x4", "steps": 1},
    )
    gauges = tuned(monkeypatch, partBytes=12_000)
    assert proven(site, cases=cases, gpu_memory=1_500_000)["psnr"] >= 36
    assert 1_400_000 < gauges["peak"] <= 1_500_000


def test_run_paints_what_the_pipeline_does_with_that_seed(cli, zoo):
    cli("build", "--base", z_image.saved(zoo, "even")).succeeded()
    cli("run", "--prompt", "a fox", "--seed", 11, "--size", "48x24").succeeded()
    options = {"width": 48, "height": 24, "num_inference_steps": 8, "guidance_scale": 0}
    [expected] = z_image.pipeline("even")("a fox", generator=torch.Generator().manual_seed(11), **options).images
    assert np.abs(np.asarray(Image.open("picture.png"), float) - np.asarray(expected)).mean() < 1.5


def test_editing_is_refused_by_name_and_absent_from_the_page(cli, zoo, site, tmp_path):
    noise(64, 64).save(picture := tmp_path / "a.png")
    cli("run", site, "--prompt", "a", "--image", picture).refused("Z-Image cannot edit", "--image")
    cases = write_cases(tmp_path / "cases.json", {"prompt": "a", "images": ["a.png"]})
    cli("verify", site, "--cases", cases).refused("Z-Image cannot edit", "`images`")
    (tmp_path / "edit.toml").write_text("references = 2", "utf-8")
    cli("build", "--base", site / "web_weights", "--config", tmp_path / "edit.toml").refused("Z-Image cannot edit")
    assert 'id="references"' not in (site / "index.html").read_text("utf-8")
    assert 'id="references"' in (zoo.image_site / "index.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("transformer/config.json", {"siglip_feat_dim": 16}),
        ("transformer/config.json", {"all_patch_size": [4]}),
        ("transformer/config.json", {"n_kv_heads": 1}),
        ("transformer/config.json", {"axes_dims": [8, 8, 8]}),
        ("transformer/config.json", {"axes_lens": [20, 512, 512]}),
        ("transformer/config.json", {"cap_feat_dim": 32}),
        ("text_encoder/config.json", {"model_type": "llama"}),
        ("vae/config.json", {"shift_factor": None}),
        ("vae/config.json", {"latents_mean": [0.5] * 8}),
        ("scheduler/scheduler_config.json", {"use_karras_sigmas": True}),
    ],
    ids=str,
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(cli, zoo, file, change):
    base = shutil.copytree(z_image.saved(zoo, "even"), "base")
    edit_json(Path(base, file), **change)
    cli("build", "--base", base).refused(file, *change)


def test_verify_takes_the_largest_size_that_diffusers_has_positions_for(cli, zoo):
    base = shutil.copytree(z_image.saved(zoo, "odd"), Path("base"))
    edit_json(base / "transformer/config.json", axes_lens=[100, 3, 5])
    cli("build", "--base", base, "--size=20x12", "--prompt-length=24", "--no-converter").succeeded()
    case = {"prompt": "a fox", "steps": 1}
    proven(Path("_site"), cases=write_cases(Path("cases.json"), case | {"size": "20x12"}))
    cli("verify", "--cases", write_cases(Path("cases.json"), case | {"size": "20x16"})).refused("20x12", "axes_lens")


def test_flags_that_the_pipeline_lacks_and_the_undistilled_models_defaults(cli, zoo):
    base = shutil.copytree(z_image.saved(zoo, "even"), Path("base"))
    cli("build", "--base", base, "--text-layers", "2").refused("Leave out --text-layers")
    cli("build", "--base", base, "--prompt-length", 993).refused("--prompt-length", "992")
    edit_json(base / "scheduler/scheduler_config.json", shift=6.0)
    settings = read_json(build(base=base).out / "site.json")["settings"]
    assert (settings["steps"], settings["guidance"]) == (50, 4)
