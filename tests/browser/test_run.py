"""`run` against upstream's own loaders and loops, with nothing of `verify` in between."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from diffusers import Flux2KleinPipeline
from PIL import Image
from support.checks import proven
from support.commands import COMMAND
from support.gauges import tuned
from support.pictures import noise
from support.zoo import PROMPT_LENGTH
from webpack_lora import InputError
from webpack_lora.browser import chrome as browser
from webpack_lora.tasks.text_to_image.saving import save_picture

PIRATE = Path(__file__).parents[2] / "site" / "pirate"


def psnr(a, b):
    return -10 * np.log10(np.mean((np.asarray(a) / 255 - np.asarray(b) / 255) ** 2))


def test_a_seed_paints_what_it_paints_in_diffusers(cli, zoo):
    flags = ["--prompt", "a fox", "--seed", 7, "--size", "48x32", "--adapter", "style:0.7", "--json"]
    result = json.loads(cli("run", zoo.image_site, *flags).succeeded().out)
    pipeline = Flux2KleinPipeline.from_pretrained(zoo.klein("even"))
    pipeline.load_lora_weights(zoo.style, adapter_name="style")

    def paint(strength):
        pipeline.set_adapters("style", strength)
        sizes = {"width": 48, "height": 32, "max_sequence_length": PROMPT_LENGTH, "text_encoder_out_layers": (1, 2, 3)}
        generator = torch.Generator("cpu").manual_seed(7)
        return pipeline(prompt="a fox", num_inference_steps=2, generator=generator, **sizes).images[0]

    with Image.open(result["out"]) as picture:
        assert psnr(picture, paint(0.7)) >= 43 > psnr(picture, paint(1.0))


def test_smollm2_with_a_trained_adapter(cli, real_probe):
    assert "Base: HuggingFaceTB/SmolLM2-135M-Instruct" in cli("build", PIRATE, "--rank", 64).succeeded().err
    assert proven("_site")["kl"] <= 0.015
    question = ["--prompt", "What is a black hole?", "--max-new-tokens", 5, "--json"]
    adapted, plain = (json.loads(cli("run", *question, *flags).succeeded().out) for flags in ([], ["--no-adapter"]))
    assert adapted["text"].startswith("Arr") and plain["text"].startswith("A black hole")
    assert len(adapted["token_ids"]) == 5


def test_the_choice_of_kernels_is_kept_until_the_cache_is_cleared(cli, zoo, shared_browser, monkeypatch, tmp_path):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path))
    kept, gauges = tmp_path / "chosen-kernels.json", tuned(monkeypatch)
    kept.write_text("damaged")

    def submissions():
        with shared_browser.as_if_new():
            cli("run", zoo.chat_site, "--prompt", "x", "--max-new-tokens", 1).succeeded()
        return gauges["submissions"]

    assert submissions() > submissions() + 10 and len(json.loads(kept.read_bytes())) == 1
    [(key, choice)] = json.loads(kept.read_bytes()).items()
    kept.write_text(json.dumps({key: choice | {"variants": choice["variants"] | {"matmul": "quads"}}}))
    submissions()
    assert json.loads(kept.read_bytes())[key]["variants"]["matmul"] != "quads"
    kept.write_text(json.dumps({key: choice | {"submissionWork": 0}}))
    submissions()
    assert json.loads(kept.read_bytes())[key]["submissionWork"] >= 2**31
    cli("cache", "--clear").succeeded()
    assert not kept.exists()


def test_flags_that_cannot_be_used(cli, zoo):
    Path("mine.png").write_text("mine")
    paint, chat = ["run", zoo.image_site, "--prompt", "x"], ["run", zoo.chat_site, "--prompt", "x"]
    cli(*paint, "--out", "mine.png").refused("did not write it")
    cli(*paint, "--size", "30x32").refused("multiple of 8")
    cli(*paint, "--adapter", "other").refused("no adapter named 'other'", "style")
    cli(*paint, "--adapter", "style:strong").refused("NAME:STRENGTH")
    cli(*paint, "--raw").refused("--raw does not apply")
    cli(*chat, "--steps", 2).refused("--steps does not apply")
    save_picture(noise(64, 64), Path("painted.png"), "")
    cli(*paint, "--image", "painted.png", "--out", "painted.png").refused("is being edited")
    assert sorted(path.name for path in Path().iterdir()) == ["mine.png", "painted.png"]


@pytest.mark.parametrize("command", [["run", "--prompt=a"], ["verify"], ["bench"]])
def test_a_budget_with_no_unit(cli, zoo, command):
    cli(*command, zoo.image_site, "--gpu-memory=4").refused("--gpu-memory is 4 bytes", "4GiB")


def test_doctor(cli):
    lines = cli("doctor").succeeded().out.splitlines()
    assert [line.split()[0] for line in lines] == ["ok"] * 4 and " GPU)" in lines[2]


def test_no_browser(cli, zoo, own_browser, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_BROWSER", "no-such-browser")
    cli("verify", zoo.chat_site).refused("No browser was found")
    assert cli("doctor").code == 2
    monkeypatch.setenv("WEBPACK_LORA_BROWSER", sys.executable)
    cli("run", zoo.chat_site, "--prompt", "x").refused("could not be started")


def test_no_webgpu(cli, zoo, own_browser, monkeypatch):
    monkeypatch.setattr(browser, "_COMMON_FLAGS", ["--disable-gpu", "--disable-software-rasterizer"])
    cli("run", zoo.chat_site, "--prompt", "x").refused("has no WebGPU")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(os.name == "nt", reason="Windows has no process groups to signal")
@pytest.mark.parametrize("send", ["killpg", "kill"], ids=["from a terminal", "to the command alone"])
def test_ctrl_c_leaves_no_browser(zoo, tmp_path, send):
    command = [*COMMAND, "run", zoo.image_site, "--prompt", "x", "--steps", "1000"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        assert process.stderr.readline().startswith("Running in")
        children = psutil.Process(process.pid).children(recursive=True)
        assert len(children) > 2
        getattr(os, send)(process.pid, signal.SIGINT)
        assert process.stderr.read().strip() == ""
        assert process.wait() == 130
    deadline = time.monotonic() + 3
    while any(map(is_running, children)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())


def test_a_gpu_that_never_starts_gives_way_to_the_software_one(own_browser, monkeypatch):
    monkeypatch.delenv(browser.GPU_SETTING, raising=False)
    monkeypatch.setattr(browser, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(browser, "_SECONDS_TO_FIND_GPU", 0)
    with browser.Browser() as opened:
        assert opened.device.software
    monkeypatch.setenv(browser.GPU_SETTING, "hardware")
    with pytest.raises(InputError, match=r"no WebGPU on a hardware GPU\.\nUnset"), browser.Browser():
        pass
