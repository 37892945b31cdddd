"""What a release wrote opens, whole, in this one."""

import shutil
from pathlib import Path

import pytest
from support.packed import assert_close, read_updates, shards
from support.zoo import read_json
from webpack_lora import build, pack, verify
from webpack_lora.families.registry import FAMILIES
from webpack_lora.formats.manifest import NEWEST_VERSIONS
from webpack_lora.formats.schemes.registry import SCHEMES
from webpack_lora.support.bundled import bundled

HERE = Path(__file__).parent
each_release = pytest.mark.parametrize(
    "kept", sorted(HERE.glob("version-*/*")), ids=lambda path: path.relative_to(HERE).as_posix()
)


def adapters_of(kept):
    return [kept / "site" / adapter["folder"] for adapter in read_json(kept / "site" / "site.json")["adapters"]]


def test_each_version_that_is_written_has_its_fixture():
    for version in {NEWEST_VERSIONS["web-weights"], *(each.format_version for each in (*FAMILIES, *SCHEMES.values()))}:
        manifests = HERE.glob(f"version-{version}/*/site/web_weights/manifest.json")
        assert max(read_json(path)["version"] for path in manifests) == version
    adapters = HERE.glob("version-*/*/site/web_weights_*/manifest.json")
    assert max(read_json(path)["version"] for path in adapters) == NEWEST_VERSIONS["lora-i8"]


@each_release
def test_a_site_runs_in_the_current_runtime(kept, tmp_path):
    site = shutil.copytree(kept / "site", tmp_path / "site")
    (site / "assets").mkdir()
    for script in ("webpack-lora.js", "webpack-lora-audio.js"):
        shutil.copy(bundled(script), site / "assets")
    report = verify(site, expected=kept, cases=kept / "cases.json")
    engines = [check.status for check in report.checks if check.kind == "engine"]
    # The scripts are not those whose hashes a site records.
    assert {check.subject for check in report.checks if check.status == "failed"} <= {"assets"}
    # One whose adapters add tokens is also run with none of them.
    assert engines == ["passed"] * (len(adapters_of(kept)) + ("tokenizer_adapters" in read_json(site / "site.json")))


@each_release
def test_its_weights_build_a_new_site(kept, tmp_path, monkeypatch):
    options = {"converter": False} | ({"shard_size": "2KiB"} if kept.name == "chat" else {})
    if kept.name == "on-demand":
        monkeypatch.setattr("webpack_lora.formats.on_demand._DEFAULT_PIECE_BYTES", 1024)
        (tmp_path / "site.toml").write_text("references = 0\ntrain = false")
        options["config"] = tmp_path / "site.toml"
    site = build(adapters_of(kept), base=kept / "site" / "web_weights", out=tmp_path / "site", **options).out
    assert shards(site) == shards(kept / "site")


@each_release
def test_its_adapters_are_inspected_and_unpacked(cli, kept):
    for folder in adapters_of(kept):
        assert "lora-i8" in cli("inspect", folder).succeeded().out
        base = kept / "site" / "web_weights"
        cli("unpack", folder, "--base", base, "--out", folder.name).succeeded()
        assert_close(read_updates(pack(folder.name, base=base, out=f"{folder.name} again").out), read_updates(folder))
