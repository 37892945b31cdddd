"""`--host` and `--base-url`."""

import json
import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import yaml
from support import models
from support.checks import failures, proven
from support.static import Quiet, hosting
from support.unreliable import unreliable
from support.variants import COMPACT
from support.zoo import contents, edit_json, read_json
from webpack_lora import pack, verify
from webpack_lora.check import record
from webpack_lora.site.hosts import HOSTS


@pytest.fixture
def far(zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))
    pack(zoo.llama, shard_size="32KiB", out=tmp_path / "far" / "the base")
    with unreliable(tmp_path / "far", Access_Control_Allow_Origin="*", Cache_Control="no-store") as server:
        yield server


def test_a_base_on_another_origin(cli, zoo, far, real_page, shared_browser):
    built = cli("build", zoo.tone, "--base", zoo.llama, "--base-url", f"{far.url}/the base/manifest.json").succeeded()
    assert "CORS" not in built.err and not Path("_site/web_weights").exists()
    assert not any(name.endswith(".bin") for name, _ in far.asked)
    assert read_json(Path("_site/site.json"))["base"]["folder"] == f"{far.url}/the%20base"
    assert far.url in cli("inspect", "_site").succeeded().out
    proven("_site")
    shards = [name for name, _ in far.asked if name.endswith(".bin")]
    assert len(shards) == len(set(shards)) > 1

    next(Path(os.environ["WEBPACK_LORA_CACHE"]).glob("remote/*/*.bin")).write_bytes(b"damaged")
    cli("run", "--prompt", "Hello", "--max-new-tokens", 1).succeeded()

    del far.headers["Access-Control-Allow-Origin"]
    with shared_browser.serving(Path("_site")) as page:
        # The runtime waits and tries again, since a browser reports this as any other failed connection.
        page.evaluate("() => { const usual = setTimeout; setTimeout = (then, delay) => usual(then, delay / 20); }")
        cli("run", "--prompt", "Hello").refused(far.url, "CORS")
    assert "CORS" in cli("build", zoo.tone, "--base-url", f"{far.url}/the%20base/").succeeded().err


def test_a_site_that_is_pointed_at_its_own_base_is_told_that_the_base_has_gone(cli, zoo):
    cli("build", zoo.tone, "--out", "own").succeeded()
    cli("build", zoo.tone, "--quant", "int4", "--out", "other").succeeded()
    with hosting(Path.cwd()) as address:
        told = {
            site: cli("build", zoo.tone, "--base-url", f"{address}own/web_weights", "--out", site).succeeded().err
            for site in ("other", "own")
        }
    assert "without --base-url" in told["own"] and "without --base-url" not in told["other"]


def test_a_record_outlasts_a_move_of_the_base(cli, zoo, far, monkeypatch):
    cli("build", zoo.tone, "--shard-size", "32KiB").succeeded()
    recorded = proven("_site", record=True, expected="record")
    cli(
        "build", zoo.tone, "--shard-size", "32KiB", "--base", zoo.llama, "--base-url", f"{far.url}/the base"
    ).succeeded()
    assert proven("_site", expected="record") == recorded
    with monkeypatch.context() as older:
        older.setattr(record, "fingerprint", partial(record.fingerprint, base_folder=f"{far.url}/the%20base"))
        proven("_site", record=True, expected="older")
    assert proven("_site", expected="older") == recorded


def test_a_remote_base_that_is_another_model_than_the_adapter_names_is_warned_of(cli, zoo, far, tmp_path):
    edit_json(tmp_path / "far/the base/manifest.json", repo="owner/Model-Instruct")
    adapter = shutil.copytree(zoo.tone, tmp_path / "adapter")
    names = {"owner/Model": True, "mirror/model-instruct": False, "unsloth/Model-Instruct-bnb-4bit": False}
    for name, is_other in (names | {"/home/a/checkpoint": False}).items():
        edit_json(adapter / "adapter_config.json", base_model_name_or_path=name)
        said = cli("build", adapter, "--base-url", f"{far.url}/the base").succeeded().err
        assert "Base: owner/Model-Instruct" in said and (f"was trained on {name}," in said) == is_other


class Redirecting(Quiet):
    """Sends /bare/ and /shared/ on to the base. Only the first redirect lacks a CORS header."""

    def do_GET(self):
        if not self.path.startswith(("/bare/", "/shared/")):
            return super().do_GET()
        self.send_response(307)
        self.send_header("Location", f"/the%20base/{self.path.split('/', 2)[2]}")
        return self.end_headers()

    def end_headers(self):
        if not self.path.startswith("/bare/"):
            self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()


def test_cors_is_asked_of_each_redirect_and_a_single_allowed_origin_is_named(cli, zoo, far, tmp_path):
    with hosting(tmp_path / "far", handler=Redirecting) as address:
        assert "CORS" in cli("build", zoo.tone, "--base-url", f"{address}bare").succeeded().err
        assert "CORS" not in cli("build", zoo.tone, "--base-url", f"{address}shared").succeeded().err
    far.headers["Access-Control-Allow-Origin"] = "https://example.org"
    assert (
        "only pages at https://example.org"
        in cli("build", zoo.tone, "--base-url", f"{far.url}/the base").succeeded().err
    )


def test_a_remote_base_needs_no_cache(cli, zoo, far, tmp_path):
    (tmp_path / "cache" / "remote").write_text("A file is in the way.")
    flags = ["--base-url", f"{far.url}/the base", "--merge", "--no-converter"]
    assert "cannot be cached" in cli("build", zoo.tone, *flags).succeeded().err


def test_klein_on_another_origin(cli, zoo, far, tmp_path):
    pack(zoo.klein("even"), out=tmp_path / "far" / "klein")
    flags = ["--base", zoo.klein("even"), "--size=8x8", "--prompt-length=8", "--steps=1"]
    cli("build", zoo.style, "--base-url", f"{far.url}/klein", *flags).succeeded()
    proven("_site")


def test_the_base_is_pinned(cli, zoo, far, tmp_path):
    cli("build", zoo.tone, "--base-url", f"{far.url}/the base").succeeded()
    pack(models.save_language_model(tmp_path / "other", "llama", seed=5), out=tmp_path / "far" / "the base")
    assert failures(verify()) == [("pack", f"{far.url}/the%20base/manifest.json")]
    cli("run", "--prompt", "Hello").refused("manifest.json", "SHA-256", "build the site on the new one")


def test_a_visitor_is_told_who_can_mend_a_remote_base_whose_shards_have_gone(cli, zoo, far, shared_browser):
    cli("build", zoo.tone, "--base-url", f"{far.url}/the base").succeeded()
    far.faults = {"shard_": [404] * 99}
    with shared_browser.serving(Path("_site")) as page:
        message = page.evaluate(f"""async () => (await import("/site/assets/webpack-lora.js"))
            .load("/site/site.json", {{ tuning: {COMPACT} }}).catch((error) => error.message)""")
    assert "shard_" in message and "build the site on the new one" in message


def test_a_wrong_url_is_explained(cli, zoo, far, tmp_path):
    pack(zoo.tone, out=tmp_path / "far" / "adapter")
    for url, words in {
        f"{far.url}/nowhere": "answered 404",
        f"{far.url}/adapter": "web-weights",
        f"{far.url}/the base?token=secret": "published",
        "http://me:secret@localhost/base": "published",
        "http://example.com/base": "plain http",
        "file:///base": "https URL",
        "https://[": "https URL",
    }.items():
        cli("build", zoo.tone, "--base-url", url).refused(words)
    for fault, words in {"login": "web page", "flip": "SHA-256", "drop": "tokenizer.json"}.items():
        far.faults = {"manifest.json" if fault == "login" else "tokenizer.json": [fault]}
        cli("build", zoo.tone, "--base-url", f"{far.url}/the base").refused(words)
    cli("build", zoo.style, "--base-url", f"{far.url}/the base").refused("does not fit")
    assert not Path("_site").exists()
    cli("build", zoo.tone, "--base-url", f"{far.url}/the base").succeeded()


def test_each_host_gets_its_own_files_and_no_others(cli, zoo):
    title, wanted = 'A: "b"\n---', {"github-pages": ".nojekyll", "cloudflare": "404.html", "netlify": "_headers"}
    usual = ["index.html", "site.json", "webpack-lora-offline.js"]
    for host, file in (wanted | {"huggingface": "README.md"}).items():
        cli("build", zoo.tone, "--host", host, "--title", title).succeeded()
        assert {name for name in contents(Path("_site")) if "/" not in name} == {file, *usual}
    assert next(yaml.safe_load_all(Path("_site/README.md").read_bytes())) == {"title": title, "sdk": "static"}
    cli("build", zoo.tone, "--host", "geocities").refused("cloudflare", "geocities")
    cli("build", zoo.tone, "--host", "netlify", "--shard-size", "20MB").refused("Netlify", "10.0 MB", "--shard-size")


def test_shards_fit_the_host(cli, zoo, tmp_path):
    base = models.save_language_model(tmp_path / "base", "llama", vocab_size=120_000)
    cli("build", zoo.manner, "--base", base, "--host", "netlify").succeeded()
    sizes = [path.stat().st_size for path in Path("_site/web_weights").glob("*.bin")]
    assert max(sizes) <= 10**7 < sum(sizes)


def test_a_site_that_cannot_fit_is_refused(cli, zoo, monkeypatch, real_converter):
    vast = shutil.copytree(zoo.llama, Path("vast"))
    (vast / "config.json").write_text(json.dumps(read_json(vast / "config.json") | {"vocab_size": 12_000_000}))
    cli("build", zoo.manner, "--base", vast, "--host", "github-pages").refused("1.0 GB", "base alone", "--base-url")
    limits = {"largest_site": "this one has", "largest_file": "pyodide.asm.wasm", "max_files": "Raise --shard-size"}
    for (limit, words), value in zip(limits.items(), (10**6, 6 * 10**6, 9), strict=True):
        monkeypatch.setitem(HOSTS, "small", replace(HOSTS["netlify"], **{limit: value}))
        cli("build", zoo.tone, "--host", "small").refused(words)
    assert not Path("_site").exists()
