"""The tokenizer files and generation settings that lie beside an adapter."""

import json
import shutil
from pathlib import Path

import pytest
from support import models
from support.zoo import edit_json, read_json
from webpack_lora import build, pack
from webpack_lora.formats.site import Site


@pytest.fixture
def adapter(cli, zoo):
    return shutil.copytree(zoo.tone, Path("adapter"))


def built(*sources, **options):
    """The site's settings, its tokenizer's settings, and that tokenizer's definition."""
    site = Site(build(sources, converter=False, **options).out)
    files = (read_json(site.tokenizer / name) for name in ("tokenizer_config.json", "tokenizer.json"))
    return site.settings.data, *files


@pytest.mark.parametrize("name", ["tokenizer_config.json", "special_tokens_map.json"])
def test_a_lone_file_that_names_the_end_token(zoo, adapter, name):
    (adapter / name).write_text('{"eos_token": "<|im_start|>"}')
    words = models.tokenizer()
    for source in (adapter, pack(adapter, out="packed").out):
        settings, tokenizer, definition = built(source, base=zoo.llama)
        assert settings["stop_tokens"] == sorted(words.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"]))
        assert (tokenizer["chat_template"], tokenizer["pad_token"]) == (models.TEMPLATE, words.pad_token)
        assert definition["model"]["vocab"] == read_json(zoo.llama / "tokenizer.json")["model"]["vocab"]


@pytest.mark.parametrize(
    ("inside", "given"),
    [("named", "run"), ("checkpoint-5", "run/checkpoint-5"), ("checkpoint-5/adapter", "run/checkpoint-5/adapter")],
)
def test_the_nearest_files_above_an_adapter_count(cli, zoo, inside, given):
    adapter = shutil.copytree(zoo.tone, Path("run", inside))
    Path("run/chat_template.jinja").write_text(f"Above {models.TEMPLATE}")
    Path("run/processor_config.json").write_text("{}")
    (adapter / "generation_config.json").write_text('{"repetition_penalty": 1.3}')
    assert cli("build", given, "--no-converter").succeeded().err.count("run, above the adapter") == 1
    for source in (given, pack(given, out="packed").out):
        settings, tokenizer, _ = built(source, base=zoo.llama)
        assert tokenizer["chat_template"].startswith("Above") and settings["sampling"] == {"repetition_penalty": 1.3}
    (adapter / "chat_template.jinja").write_text(f"Beside {models.TEMPLATE}")
    assert built(given, base=zoo.llama)[1]["chat_template"].startswith("Beside")


def test_files_above_the_folder_that_was_named_do_not_count(zoo, adapter):
    Path("chat_template.jinja").write_text("Another project's")
    for source in (adapter, shutil.copytree(adapter, Path("checkpoint-5"))):
        assert built(source, base=zoo.llama)[1]["chat_template"] == models.TEMPLATE


def test_lone_added_tokens_and_a_lone_vocabulary(zoo, adapter):
    count, vocabulary = len(models.tokenizer()), read_json(zoo.llama / "tokenizer.json")["model"]["vocab"]
    vocabulary["1"], vocabulary["2"] = vocabulary["2"], vocabulary["1"]
    (adapter / "added_tokens.json").write_text(json.dumps({"<tool>": count}))
    (adapter / "vocab.json").write_text(json.dumps(vocabulary))
    _, _, definition = built(adapter)
    assert (definition["added_tokens"][-1]["content"], definition["added_tokens"][-1]["id"]) == ("<tool>", count)
    assert definition["model"]["vocab"] == vocabulary and definition["model"]["merges"]


def test_a_lone_vocabulary_keeps_the_bases_special_tokens(zoo, adapter):
    usual = built(adapter)
    shutil.copy(zoo.llama / "tokenizer.json", adapter)
    assert built(adapter)[:2] == usual[:2]
    (adapter / "tokenizer.json").unlink()
    models.tokenizer().backend_tokenizer.model.save(str(adapter))
    assert built(adapter) == usual


def test_padding_matters_to_pictures_and_not_to_chat(cli, zoo, adapter):
    other, words = shutil.copytree(zoo.manner, Path("other")), models.tokenizer()
    words.add_special_tokens({"pad_token": "[PAD]"})
    words.save_pretrained(adapter)
    models.tokenizer().save_pretrained(other)
    edit_json(other / "tokenizer_config.json", pad_token="<|im_end|>", padding_side="left")
    built(adapter, other)
    assert read_json(Path("_site/site.json"))["tokenizer"] == "web_weights"
    for folder, template in ((adapter, "a"), (other, "b")):
        (folder / "chat_template.jinja").write_text(template)
    cli("build", adapter, other).refused("differ in their chat_template")
    style = shutil.copytree(zoo.style, Path("style"))
    (style / "tokenizer_config.json").write_text('{"padding_side": "left"}')
    cli("build", style, "--base", zoo.klein("even")).refused("padding_side")


def test_sampling_settings_come_from_the_adapter_or_else_the_base(cli, zoo, adapter):
    base = shutil.copytree(zoo.llama, Path("base"))
    assert "sampling" not in built(adapter, base=base)[0]
    edit_json(base / "generation_config.json", do_sample=True, temperature=0.7, repetition_penalty=1.1, min_p=0.1)
    assert "sets min_p" in cli("pack", base, "--out", "packed").succeeded().err
    for source in (base, "packed"):
        sampling = built(adapter, base=source)[0]["sampling"]
        assert sampling == {"temperature": 0.7, "top_k": 50, "top_p": 1, "repetition_penalty": 1.1}
    (adapter / "generation_config.json").write_text('{"temperature": 3, "repetition_penalty": 1.3}')
    assert built(adapter, base=base)[0]["sampling"] == {"repetition_penalty": 1.3}
    (adapter / "generation_config.json").write_text('{"do_sample": false}')
    assert "sampling" not in built(adapter, base=base)[0]


def test_the_reply_limit_is_the_flags_or_the_adapters_or_the_bases(cli, zoo, adapter):
    base = shutil.copytree(zoo.llama, Path("base"))

    def limit(**options):
        return built(adapter, base=base, **options)[0]["max_new_tokens"]

    assert limit() == 256
    edit_json(base / "generation_config.json", max_new_tokens=2048)
    assert limit() == 2048
    (adapter / "generation_config.json").write_text('{"max_new_tokens": 1000}')
    assert (limit(), limit(max_new_tokens=7)) == (1000, 7)
    cli("build", adapter, "--max-new-tokens=0").refused("--max-new-tokens must be at least 1")
    (adapter / "generation_config.json").write_text('{"max_new_tokens": -1}')
    assert limit() == 2048


def test_a_template_that_the_browser_or_nobody_can_render(cli, adapter):
    (adapter / "chat_template.jinja").write_text("{% if tools %}{{ tools | batch(2) }}{% endif %}{{ 'a' | center(9) }}")
    said = cli("build", adapter, "--no-converter").succeeded().err
    assert "|center" in said and "batch" not in said
    (adapter / "chat_template.jinja").write_text("\n{% if %}")
    cli("build", adapter).refused("not valid Jinja", "line 2")
    (adapter / "chat_template.jinja").write_text("a", "utf-16")
    cli("build", adapter).refused("chat_template.jinja is not UTF-8")
