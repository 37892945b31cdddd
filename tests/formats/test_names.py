"""A manifest names its task, family and schemes. What is unknown is refused, and what is new has a higher version."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest
from support.checks import proven
from support.zoo import edit_json, read_json
from webpack_lora import build, pack
from webpack_lora.browser.session import open_site
from webpack_lora.check import verify as verify_module
from webpack_lora.families import choose_family, registry
from webpack_lora.families.registry import FAMILIES
from webpack_lora.formats.manifest import file_sha256
from webpack_lora.formats.schemes.int8 import Int8
from webpack_lora.formats.schemes.registry import SCHEMES
from webpack_lora.formats.schemes.scheme import Scheme
from webpack_lora.formats.site import site_id
from webpack_lora.tasks.harness import PageError

BASE_MANIFEST = "web_weights/manifest.json"


@pytest.fixture(autouse=True)
def empty_cache(zoo, tmp_path, monkeypatch):
    # Other tests verify this site, so the note of its sources has to be in the session's cache.
    assert zoo.chat_site.is_dir()
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))


def refusal(site):
    """What the runtime says. The shards are removed, since it must not need them."""
    for shard in site.glob("web_weights/*.bin"):
        shard.unlink()
    with pytest.raises(PageError) as refused, verify_module.Browser(site, None) as browser:
        open_site(browser, {})
    return str(refused.value)


def test_only_what_the_first_runtime_runs_is_written_as_version_1():
    families = {(each.task, name) for each in FAMILIES if each.format_version == 1 for name in each.manifest_names}
    assert families == {(task, name) for task in ("chat", "text-to-image") for name in ("llama", "qwen2", "qwen3")}
    assert {name for name, scheme in SCHEMES.items() if scheme.format_version == 1} == {"int8", "int4"}


def family_from_the_docs():
    text = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    names = {"__package__": "webpack_lora.families"}
    exec(textwrap.dedent(re.search(r"```python\n(.*?) *```", text, re.DOTALL)[1]), names)
    return names["Alpaca"]()


def test_a_new_family_needs_one_class_gets_a_higher_version_and_is_not_run_as_a_llama(cli, zoo, tmp_path, monkeypatch):
    folder = shutil.copytree(zoo.llama, tmp_path / "alpaca")
    edit_json(folder / "config.json", model_type="alpaca", architectures=["AlpacaForCausalLM"])
    cli("build", zoo.tone, "--base", folder).refused("alpaca model", "FLUX.2-klein", "Llama, Qwen2, Qwen3")
    with monkeypatch.context() as patch:
        for module in (choose_family, registry):
            patch.setattr(module, "FAMILIES", [*FAMILIES, family_from_the_docs()])
        site = build(zoo.tone, base=folder, converter=False, out=tmp_path / "site").out
    assert [read_json(site / BASE_MANIFEST)[key] for key in ("family", "version")] == ["alpaca", 2]
    assert read_json(zoo.chat_site / BASE_MANIFEST)["version"] == 1
    cli("verify", site).refused("family 'alpaca'", "Upgrade")
    assert 'the chat family "alpaca"' in refusal(site)


def test_a_new_scheme_gets_a_higher_version_and_is_not_read_as_int8(cli, zoo, tmp_path, monkeypatch):
    class Rounder(Int8):
        name, format_version = "rounder", Scheme.format_version

    with monkeypatch.context() as patch:
        patch.setitem(SCHEMES, "rounder", Rounder())
        site = build(zoo.tone, quant="rounder", converter=False, out=tmp_path / "site").out
        assert read_json(pack(site / "web_weights", out=tmp_path / "copy").out / "manifest.json")["version"] == 2
    assert read_json(site / BASE_MANIFEST)["version"] == 2
    cli("verify", site).refused("scheme", "rounder")
    assert 'the quantisation scheme "rounder"' in refusal(site)


@pytest.mark.parametrize("task", ["text-to-video", "constructor"])
def test_an_unknown_task(cli, zoo, tmp_path, task):
    site = shutil.copytree(zoo.chat_site, tmp_path / "site")
    edit_json(site / "site.json", pipeline=task)
    cli("run", site, "--prompt", "a").refused(task, "Upgrade")
    assert f'the task "{task}"' in refusal(site)


def test_a_version_that_is_still_higher(cli, zoo, tmp_path):
    site = shutil.copytree(zoo.chat_site, tmp_path / "site")
    edit_json(site / BASE_MANIFEST, version=4)
    edit_json(
        site / "site.json", base=read_json(site / "site.json")["base"] | {"sha256": file_sha256(site / BASE_MANIFEST)}
    )
    edit_json(site / "site.json", id=site_id(read_json(site / "site.json")))
    cli("verify", site).refused("web-weights version 4")
    assert "web-weights version 4" in refusal(site)


def test_a_manifest_whose_config_is_not_whole(cli, zoo, tmp_path):
    folder = shutil.copytree(zoo.chat_site / "web_weights", tmp_path / "base")
    edit_json(folder / "manifest.json", model={"head_dim": 12})
    cli("build", zoo.tone, "--base", folder).refused("damaged", "tied")


def test_one_model_mixes_schemes(zoo, tmp_path):
    # The gate and the up projection run as one matrix.
    site = build(zoo.tone, quant="mlp=int4, gate_proj=int8", converter=False, out=tmp_path / "site").out
    manifest = read_json(site / BASE_MANIFEST)
    named = {entry["name"]: entry["scheme"] for entry in manifest["entries"] if entry["name"].endswith(".q")}
    assert (named["lm_head.weight.q"], named["model.layers.0.mlp.up_proj.weight.q"]) == ("int8", "int4")
    assert manifest["version"] == 1
    proven(site)
