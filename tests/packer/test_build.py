import shutil
from pathlib import Path

import pytest
from support.zoo import edit_json, read_json


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--rank", 0], ["--rank"]),
        (["--alpha", "nan"], ["--alpha"]),
        (["--name", "../up"], ["cannot name an adapter"]),
        (["--shard-size", "big"], ["not a size"]),
        (["--shard-size", "10"], ["between 1KiB and 1GiB"]),
        (["--steps", 2], ["--steps does not apply"]),
        (["--base", "nowhere"], ["nowhere does not exist"]),
        (["--base", "."], ["not a base model"]),
        (["--config", "absent.toml"], ["absent.toml does not exist"]),
    ],
)
def test_flags_that_cannot_be_used(cli, zoo, flags, words):
    cli("build", zoo.tone, *flags).refused(*words)
    assert not Path("_site").exists()


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--size", "30x32"], "multiple of 8"),
        (["--text-layers", "1,2"], "3 layers from 1 to 4"),
        (["--prompt-length", 0], "--prompt-length"),
        (["--steps", 0], "--steps"),
        (["--system", "Hello"], "--system does not apply"),
    ],
)
def test_picture_flags_that_cannot_be_used(cli, zoo, flags, word):
    cli("build", zoo.style, "--base", zoo.klein("even"), *flags).refused(word)


def test_sources_that_cannot_be_used(cli, zoo):
    cli("build").refused("No adapter was given")
    cli("build", "adapter/").refused("adapter/ does not exist")
    Path("empty").mkdir()
    cli("build", "empty").refused("empty holds no adapter")
    cli("build", zoo.llama).refused("not LoRA")
    cli("build", zoo.style).refused("does not say which model", "--base")
    cli("build", zoo.tone, zoo.manner, "--name", "both").refused("describe one adapter")
    cli("build", zoo.tone, zoo.tone).refused("Two adapters are named tone")
    Path("file").touch()
    cli("build", zoo.tone, "--out", "file").refused("file is a file")
    shutil.copytree(zoo.tone, "moved")
    edit_json(Path("moved/adapter_config.json"), base_model_name_or_path="/home/someone/models/llama")
    cli("build", "moved").refused("/home/someone/models/llama", "not on this machine", "--base")


def test_commands_that_need_a_site(cli):
    for command in (["serve"], ["verify"], ["run", "--prompt", "hello"]):
        cli(*command).refused("_site is not a site", "webpack-lora build")


def test_a_config_file_describes_several_adapters(cli, zoo):
    shutil.copytree(zoo.tone, "project/my tone")
    Path("project/webpack-lora.toml").write_text(
        f"""rank = 3
        system = "Be brief."
        [[adapter]]
        source = "my tone"
        [[adapter]]
        source = '{zoo.manner}'
        name = "second"
        rank = 9
        strength = 0.5
        enabled = true""",
        "utf-8-sig",
    )
    cli("build", "--config", "project/webpack-lora.toml").succeeded()
    site = read_json(Path("_site/site.json"))
    assert site["settings"]["system"] == "Be brief."
    states = [(each["name"], each["strength"], each["enabled"]) for each in site["adapters"]]
    assert states == [("my-tone", 1, False), ("second", 0.5, True)]
    assert [read_json(Path("_site", each["folder"], "manifest.json"))["rank"] for each in site["adapters"]] == [3, 9]

    Path("webpack-lora.toml").write_text('[[adapter]]\nsource = "x"\nstrenght = 2')
    cli("build").refused("unknown setting, 'strenght'")


def test_no_page_leaves_the_runtime_and_its_types(cli, zoo):
    cli("build", zoo.tone, "--no-page", "--no-converter").succeeded()
    assert not Path("_site/index.html").exists()
    assert {path.name for path in Path("_site/assets").iterdir()} == {
        "webpack-lora.js",
        "webpack-lora.d.ts",
        "webpack-lora-client.js",
        "webpack-lora-client.d.ts",
        "webpack-lora-worker.js",
        "LICENSES.txt",
        "chat",
        "train",
    }
    assert [path.name for path in Path("_site/assets/train").iterdir()] == ["trainer.js"]


def test_a_merged_base_keeps_the_steps_that_its_adapter_was_made_for(cli, zoo):
    cli("build", zoo.style, "--base", zoo.klein("even"), "--merge", "--steps", 3, "--no-converter").succeeded()
    cli("build", "--base", "_site/web_weights_style/merged", "--no-converter", "--out", "merged").succeeded()
    steps = [read_json(Path(site, "site.json"))["settings"]["steps"] for site in ("merged", "_site")]
    assert steps[0] == 3 != steps[1]
