"""Where a page's text comes from, and a user's own template."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file
from support.zoo import read_json
from webpack_lora.adapters.page_text import PageText, text_from_metadata

CARD = """---
license: other
license_name: my-terms
instance_prompt: ohwx
widget:
- text: a fox
  output: {url: fox.png}
- text: '-'
- messages:
  - {role: system, content: Be brief.}
  - {role: user, content: "Who are you?"}
---

# The *Ink* `LoRA`

<Gallery />

![A fox](fox.png)

## Model description

Draws in [ink](https://example.com),
on paper.

A second paragraph.
"""


@pytest.fixture
def adapter(zoo, cli):
    folder = shutil.copytree(zoo.tone, Path("ink"))
    (folder / "README.md").write_text(CARD, "utf-8")
    return folder


def wording(cli, *arguments):
    cli("build", *arguments).succeeded()
    site = read_json(Path("_site/site.json"))
    first = site["adapters"][0]
    return {key: site[key] for key in ("title", "description", "examples", "license")} | {
        "system": site["settings"]["system"],
        "adapter": (first["license"], first["trigger_words"]),
    }


FROM_THE_CARD = {
    "title": "The Ink LoRA",
    "description": "Draws in ink, on paper.",
    "examples": ["a fox", "Who are you?"],
    "license": None,
    "system": "Be brief.",
    "adapter": ("my-terms", ["ohwx"]),
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_from_the_card_and_through_pack(cli, zoo, adapter, encoding, newline):
    (adapter / "README.md").write_text(CARD, encoding, newline=newline)
    assert wording(cli, adapter) == FROM_THE_CARD
    cli("pack", adapter, "--out", "packed").succeeded()
    assert wording(cli, "packed", "--base", zoo.llama) == FROM_THE_CARD


def test_flags_outrank_the_file_which_outranks_the_card(cli, adapter):
    Path("webpack-lora.toml").write_text(
        "title='File'\ndescription=''\nexamples=['b']\n[[adapter]]\nsource='ink'\nlicense='mit'\ntrigger_words=[]"
    )
    from_file = FROM_THE_CARD | {"title": "File", "description": None, "examples": ["b"], "adapter": ("mit", [])}
    assert wording(cli) == from_file
    flags = "--title T --description D --license L --system S --example c --example d --trigger-words w"
    assert wording(cli, *flags.split()) == {
        "title": "T",
        "description": "D",
        "examples": ["c", "d"],
        "license": "L",
        "system": "S",
        "adapter": ("mit", ["w"]),
    }


def test_the_card_that_peft_writes_says_nothing(cli, zoo):
    assert "More Information Needed" in (zoo.tone / "README.md").read_text("utf-8")
    found = wording(cli, zoo.tone)
    assert (found["title"], found["description"], found["examples"]) == ("tone", None, [])


def test_from_the_files_metadata(cli, adapter):
    (adapter / "README.md").unlink()
    about = {"title": "Ink", "description": "Dark.", "license": "cc0-1.0", "trigger_phrase": "in ink"}
    file = adapter / "adapter_model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(tensors, file, {f"modelspec.{key}": value for key, value in about.items()})
    found = wording(cli, adapter)
    assert (found["title"], found["description"], found["adapter"]) == ("Ink", "Dark.", ("cc0-1.0", ["in ink"]))


@pytest.mark.parametrize(
    ("tags", "words"),
    [({"1_ohwx": {"ohwx": 1}}, ("ohwx",)), ({"10_cats": {"cat": 9, "indoors": 2}}, ()), ([1], ()), ({"a": 1}, ())],
)
def test_only_a_lone_tag_is_a_trigger(tags, words):
    assert text_from_metadata({"ss_tag_frequency": json.dumps(tags)}) == PageText(trigger_words=words)


@pytest.mark.parametrize(
    "header", ["widget: 3\ninstance_prompt: {a: 1}", "widget: [1, {text: [2]}]\ntitle: {a: 7}", "- a"]
)
def test_a_strange_card_is_passed_over(cli, adapter, header):
    (adapter / "README.md").write_text(f"---\n{header}\n---\n")
    assert wording(cli, adapter)["title"] == "ink"


def test_a_template_extends_ours_or_replaces_it(cli, adapter):
    Path("note.html").write_text("By <b>me</b>: {{ site.title }}", "utf-8-sig")
    Path("mine.html").write_text(
        '{% extends "webpack-lora/index.html" %}{% block footer %}{% include "note.html" %}{% endblock %}'
    )
    cli("build", adapter, "--template", "mine.html", "--title", "<i>").succeeded()
    page = Path("_site/index.html").read_text("utf-8")
    assert "By <b>me</b>: &lt;i&gt;" in page and "<form" in page and "Made with" not in page
    cli("build", adapter, "--template", "note.html").succeeded()
    assert Path("_site/index.html").read_text("utf-8") == "By <b>me</b>: The Ink LoRA"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"\n{% if %}", ["line 2"]),
        (b"\n\n{{ site.titel }}", ["line 3", "titel"]),
        (b"{% include 'gone.html' %}", ["gone.html"]),
        ("é".encode("utf-16"), ["UTF-8"]),
    ],
)
def test_a_mistake_in_a_template_is_located(cli, adapter, source, words):
    Path("mine.html").write_bytes(source)
    cli("build", adapter, "--template", "mine.html").refused("mine.html", *words)
    assert not Path("_site/site.json").exists()
