"""Reference images, `verify --quick`, and an oracle that holds one block at a time."""

import json
import shutil

import numpy as np
import pytest
import torch
from diffusers.pipelines.flux2.image_processor import Flux2ImageProcessor
from diffusers.utils import load_image
from PIL import Image
from support import models
from support.checks import failures, proven
from support.pictures import noise
from support.zoo import PROMPT_LENGTH
from webpack_lora import build, verify
from webpack_lora.families.flux2 import klein
from webpack_lora.oracle import lazy_weights as weights
from webpack_lora.oracle import oracle
from webpack_lora.support.pictures import decode_picture
from webpack_lora.tasks.text_to_image.references import read_reference


def test_run_edits_as_diffusers_does(cli, zoo):
    given = [noise(77, 66), noise(64, 70, seed=1)]
    given[0].save("one.png")
    given[1].convert("RGBA").save("two.webp", lossless=True)
    flags = ["--image=one.png", "--image=two.webp", "--no-adapter", "--steps=1", "--gpu-memory=8MB"]
    cli("run", zoo.image_site, "--prompt", "a fox", *flags).succeeded()

    def expected(images):
        settings = {
            "max_sequence_length": PROMPT_LENGTH,
            "text_encoder_out_layers": (1, 2, 3),
            "width": 72,
            "height": 64,
        }
        seed = torch.Generator().manual_seed(0)
        return np.asarray(
            models.klein("even")(images, "a fox", num_inference_steps=1, generator=seed, **settings)[0][0]
        )

    painted = np.asarray(Image.open("picture.png"), float)
    assert 5 * abs(painted - expected(given)).mean() < abs(painted - expected(None)).mean()


def test_a_photograph_is_turned_and_shrunk_as_diffusers_does(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    noise(1500, 901).save(tmp_path / "photo.jpg", exif=turned)
    expected = Flux2ImageProcessor._resize_to_target_area(load_image(str(tmp_path / "photo.jpg")))
    assert decode_picture(read_reference(tmp_path / "photo.jpg")).tobytes() == expected.tobytes()
    assert expected.height > expected.width


def test_pictures_that_cannot_be_used(cli, zoo, tmp_path):
    for name, size in {"small": (63, 64), "thin": (64, 513), "good": (64, 64)}.items():
        noise(*size).save(f"{name}.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "work/good.png").read_bytes()[:999])
    words = {"small.png": "at least 64", "thin.png": "8 times", "gone.png": "not exist", "../cut.png": "as a picture"}
    for file, cause in words.items():
        cli("run", zoo.image_site, "--prompt=a", "--image", file).refused(file, cause)
    cli("run", zoo.image_site, "--prompt=a", *["--image=good.png"] * 5).refused("reference images", "at most 4")
    cli("run", zoo.chat_site, "--prompt=a", "--image=good.png").refused("--image does not apply")


def test_quick_needs_only_the_site_and_checks_every_block(cli, zoo, tmp_path):
    base = shutil.copytree(zoo.klein("even"), tmp_path / "base")
    cli("build", zoo.style, "--base", base).succeeded()
    shutil.rmtree(base)
    checks = json.loads(cli("verify", "--quick", "--json").succeeded().out)["checks"]
    painting, editing = (check for check in checks if check["kind"] == "engine")
    assert (painting["status"], editing["status"]) == ("passed", "passed")
    entries = json.loads((tmp_path / "work/_site/web_weights/manifest.json").read_bytes())["entries"]
    blocks = [name for name in editing["blocks"] if name.count(".") > 1]
    inside = [entry["name"] for entry in entries if any(part.isdigit() for part in entry["name"].split("."))]
    assert inside and all(name.startswith(tuple(f"{block}." for block in blocks)) for name in inside)
    assert {check["status"] for check in checks if check["kind"] == "loss"} == {"unchecked"}
    cli("verify", "--quick", "--min-psnr=30").refused("reads no sources")
    assert "0 failed" in cli("verify", zoo.chat_site, "--quick").succeeded().out


def test_quick_can_fail(zoo, tmp_path, monkeypatch):
    plan = klein.plan_flux2_vae
    monkeypatch.setattr(klein, "plan_flux2_vae", lambda *given: plan(*given) | {"batch_norm_eps": 0.01})
    site = build(zoo.style, base=zoo.klein("even"), size="8x8", out=tmp_path / "site").out
    assert failures(verify(site, quick=True)) == [
        ("engine", "vae.decoder.conv_in"),
        ("engine", "transformer.x_embedder"),
    ]


@pytest.mark.parametrize("site", ["image_site", "chat_site"])
def test_an_oracle_that_keeps_no_weights_gives_the_same_figures(zoo, monkeypatch, site):
    whole = proven(getattr(zoo, site))
    monkeypatch.setattr(oracle, "LARGEST_LOADED_BYTES", 0)
    monkeypatch.setattr(weights, "_KEPT_BYTES", 0)
    assert proven(getattr(zoo, site)) == pytest.approx(whole, rel=1e-3)
