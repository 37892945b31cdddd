"""Whole sites against diffusers and transformers."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import models
from support.checks import proven, write_cases
from support.gauges import tuned
from support.variants import HARDWARE
from support.zoo import PROMPT_LENGTH
from webpack_lora import build
from webpack_lora.check import verify as verify_module

LLAMA3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONG_PROMPT = "Zürich, 東京 and 🦊. " * 12


def test_the_main_job_on_a_diffusers_adapter(cli, zoo, own_browser):
    cli("build", zoo.style, "--base", zoo.klein("even"), "--rank", 64).succeeded()
    outcome = cli("verify", "--min-psnr", 43, "--json").succeeded()
    report = json.loads(outcome.out)
    assert {check["status"] for check in report["checks"]} == {"passed"} and report["device"] in outcome.err
    [engine] = [check for check in report["checks"] if check["kind"] == "engine"]
    assert "shows the runtime's result" in outcome.out
    assert ("in float16" in outcome.out) != ("does not use float16" in outcome.err)
    assert engine["figures"]["error"] <= 1e-4
    assert {"text_encoder.model.layers.2", "scheduler (pass 4)", "vae.decoder"} <= engine["blocks"].keys()


def test_a_peft_adapter_on_sizes_that_no_tile_divides(zoo, tmp_path):
    settings = {"r": 5, "lora_alpha": 3, "use_rslora": True}
    adapter = models.save_peft_adapter(tmp_path / "adapter", models.klein("odd").transformer, **settings)
    build(adapter, base=zoo.klein("odd"), rank=64, prompt_length=19, out=tmp_path / "site")
    cases = write_cases(
        tmp_path / "cases.json",
        {"prompt": "a fox", "seed": 2**40 + 7, "size": "28x12", "steps": 3},
        {"prompt": LONG_PROMPT, "size": "4x4", "steps": 1, "guidance": 1},
    )
    assert proven(tmp_path / "site", cases=cases)["psnr"] >= 43


def test_a_cut_rank_and_an_adapter_on_the_text_encoder(cli, zoo, tmp_path):
    targets = {"target_modules": r"model\.layers\.0\..*_proj", "r": 6}
    words = models.save_peft_adapter(tmp_path / "words", models.klein("even").text_encoder, **targets)
    build([zoo.style, words], base=zoo.klein("even"), rank=2, prompt_length=PROMPT_LENGTH)
    outcome = cli("verify", "--min-psnr", 43)
    failed = [line.split()[1] for line in outcome.out.splitlines() if line.startswith("FAILED")]
    assert (outcome.code, failed) == (1, ["loss", "loss"])


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 64}, "tie_word_embeddings": True}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4,
                   "rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 3.0}}),
        ("qwen2", {"hidden_size": 30, "num_attention_heads": 3, "num_key_value_heads": 1, "intermediate_size": 37}),
        ("qwen3", {"head_dim": 20}),
    ],
)  # fmt: skip
def test_language_models(tmp_path, real_probe, family, settings):
    base = models.save_language_model(tmp_path / "base", family, **settings)
    adapter = models.save_peft_adapter(tmp_path / "adapter", models.language_model(family, **settings), base)
    build(adapter, system="Be brief.", out=tmp_path / "site")
    # The long prompt takes more than one piece of prefill.
    cases = write_cases(tmp_path / "cases.json", {"prompt": LONG_PROMPT}, {"prompt": "a", "raw": True})
    assert proven(tmp_path / "site", cases=cases)["kl"] < 0.015


def test_a_stack_with_strengths(zoo, tmp_path):
    tables = [(zoo.tone, 0.6), (zoo.manner, -1.5)]
    toml = "".join(f"[[adapter]]\nsource = '{path}'\nstrength = {value}\nenabled = true\n" for path, value in tables)
    (tmp_path / "stack.toml").write_text(toml, "utf-8")
    report = verify_module.verify(build(config=tmp_path / "stack.toml", out=tmp_path / "site").out)
    engines = {check.subject: check.status for check in report.checks if check.kind == "engine"}
    assert engines == dict.fromkeys(["tone:0.6 + manner:-1.5", "tone:0.6", "manner:-1.5"], "passed")


@pytest.mark.parametrize("site", ["image_site", "chat_site"])
def test_the_kernels_for_real_gpus_with_matrices_and_activations_split(zoo, monkeypatch, tmp_path, site):
    tuned(monkeypatch, variants=HARDWARE, partBytes=2500 if site == "chat_site" else 15_000)
    case = {"max_new_tokens": 2} if site == "chat_site" else {"size": "16x16", "steps": 1}
    proven(getattr(zoo, site), cases=write_cases(tmp_path / "cases.json", {"prompt": "a fox"} | case))


def test_a_record_stands_in_for_the_oracle_until_it_is_stale(cli, zoo, monkeypatch):
    cli("build", zoo.tone).succeeded()
    with_oracle = cli("verify", "--record").succeeded().out
    monkeypatch.setattr(verify_module, "missing_reference", lambda: ["torch"])
    assert cli("verify").succeeded().out == with_oracle.replace("as PEFT reads", "as webpack-lora reads")
    cli("build", zoo.tone, "--max-new-tokens", 2048).succeeded()
    cli("verify", "--max-kl", 1).succeeded()
    for change in (["--system", "Hello"], ["--alpha", 3]):
        cli("build", zoo.tone, *change).succeeded()
        cli("verify").refused("stale", "--record", "--cases and --quick")
    Path("expected/expected.safetensors").write_text("damaged")
    cli("verify").refused("damaged")
    shutil.rmtree("expected")
    cli("verify").refused("nothing to compare with", "[reference]")
    cli("verify", "--record", "--expected", "expected").refused("--record needs torch")


def test_the_commands_that_build_and_verify_suggest_keep_to_the_same_site(cli, zoo):
    printed = cli("build", zoo.tone, "--out", "my site").succeeded().out
    suggested = [shlex.split(command)[1:] for command in re.findall("`(.*?)`", printed)]
    assert suggested == [["verify", "my site"], ["verify", "my site"], ["serve", "my site"]]
    command = [*suggested[0], "--expected", "my record"]
    cli(*command).refused("holds no record", "Add --record to this command")
    cli(*command, "--record").succeeded()
    assert Path("my record/expected.safetensors").is_file()


def test_what_cannot_be_checked_is_unchecked(cli, zoo, tmp_path, monkeypatch):
    cli("build", zoo.tone).succeeded()
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "another machine"))
    checks = json.loads(cli("verify", "--json").succeeded().out)["checks"]
    unchecked = [(check["kind"], check["subject"]) for check in checks if check["status"] == "unchecked"]
    assert unchecked == [("pack", "base"), ("pack", "tone"), ("site", "tokenizer"), ("loss", "tone")]
    cli("verify", "--max-kl", 1).refused("cannot be checked", "--base")
    assert "0 unchecked" in cli("verify", "--base", zoo.llama, "--adapter", f"tone={zoo.tone}").succeeded().out
