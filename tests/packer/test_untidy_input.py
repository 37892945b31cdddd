"""Files and arguments as people really have them give the clean result, or a message."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.zoo import read_json
from webpack_lora.formats.tensor import Tensor

CARD = "---\nlicense: mit\nsystem_prompt: Be kind.\ninstance_prompt: '007'\ntitle: Hi \U0001f600\n---\n\nA caf\u00e9.\n"


def site_with(cli, zoo, name, data):
    adapter = shutil.copytree(zoo.tone, Path("adapter"), ignore=shutil.ignore_patterns("README.md"))
    (adapter / name).write_bytes(data)
    said = cli("build", adapter, "--no-converter").succeeded().err
    site = read_json(Path("_site/site.json"))
    [own] = site["adapters"]
    return said, [site["title"], site["description"], site["settings"]["system"], own["license"], own["trigger_words"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("readme.md", CARD),
        ("README.md", CARD.replace("---", "--- \t")),
        ("README.md", "\ufeff" + CARD.replace("\n", "\r\n")),
        ("README.md", CARD.replace("'", "")),
        ("README.md", CARD.replace("license", "date: 2024-31-12\nlicense_name: null\nlicense")),
        ("README.md", CARD.replace("Hi \U0001f600", r'"Hi \ud83d\ude00"')),
    ],
    ids=["lower case", "spaces", "Windows", "a number", "a bad date and a null", "an escaped emoji"],
)
def test_a_model_card(cli, zoo, name, text):
    said, read = site_with(cli, zoo, name, text.encode())
    assert read == ["Hi \U0001f600", "A caf\u00e9.", "Be kind.", "mit", ["007"]] and "warning" not in said


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_model_card_that_is_not_utf8(cli, zoo, encoding):
    assert "README.md is not UTF-8" in site_with(cli, zoo, "README.md", CARD.encode(encoding, "ignore"))[0]


def test_arguments_that_cannot_be_used(cli, zoo):
    for flag in ("--title", "--example", "--system"):
        cli("build", zoo.tone, flag, "caf\udce9").refused(flag, "not UTF-8")
    cli("run", zoo.chat_site, "--prompt", "caf\udce9").refused("--prompt", "not UTF-8")
    cli("build", zoo.tone, "--shard-size", "9" * 400).refused("is not a size")
    cli("run", zoo.image_site, "--prompt", "a", "--size", "9" * 5000).refused("is not a picture size")


if sys.platform == "linux":

    def test_folders_whose_names_are_not_utf8(cli, zoo):
        adapter, base = (
            shutil.copytree(each, os.fsdecode(b"\xe9" + each.name.encode())) for each in (zoo.tone, zoo.llama)
        )
        cli("build", adapter, "--base", base, "--no-converter").succeeded()
        assert read_json(Path("_site/site.json"))["adapters"][0]["name"] == "tone"


def test_too_little_memory(cli, zoo, monkeypatch):
    monkeypatch.setattr(Tensor, "read", lambda _: bytearray(2**62))
    cli("pack", zoo.tone, "--out", "out").refused("not enough memory")
