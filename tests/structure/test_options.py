"""An option is declared once, and is then a Python argument, a flag and a key of webpack-lora.toml."""

import inspect
import re
from pathlib import Path

import pytest
from support.zoo import read_json
from webpack_lora import build, pack, verify

# As the first release had them. Each later one keeps these.
PACK = "rank max_error skip name base alpha quant calibrate shard_size text_layers"
SPEECH = "language translate timestamps"
ARGUMENTS = {
    build: f"""{PACK} merge steps out host base_url system prompt_length size title description license trigger_words
        examples template page converter config progress precision {SPEECH} example_audio train training_sample
        measure url samples max_new_tokens""",
    pack: f"{PACK} out progress",
    verify: """quick gpu_memory record expected cases min_psnr max_kl max_wer base adapters junit report summary
        progress""",
}
PACK_FLAGS = PACK.replace("_", "-")
FLAGS = {
    "build": f"""{PACK_FLAGS} merge steps out host base-url system prompt-length size title description license
        trigger-words example template no-page no-converter config precision {SPEECH} example-audio no-train
        training-sample measure url sample max-new-tokens""",
    "train": """data out settings from adapter json gpu-memory rank alpha targets steps epochs batch-size learning-rate
        schedule warmup no-shuffle seed held-out max-length resolution caption""",
    "pack": f"{PACK_FLAGS} out",
    "inspect": "alpha skip json",
    "run": f"""prompt adapter no-adapter json seed steps size guidance image gpu-memory out max-new-tokens raw
        negative-prompt audio {SPEECH}""",
    "verify": "quick gpu-memory record expected cases min-psnr max-kl max-wer base adapter json junit report summary",
}
TOP_KEYS = f"""adapter base rank max_error merge quant shard_size system prompt_length text_layers size steps guidance
    references title description license examples template converter host base_url precision {SPEECH} example_audio
    train training_sample calibrate measure url samples max_new_tokens"""
TABLE_KEYS = "source name alpha rank max_error skip strength steps enabled description license trigger_words"


@pytest.mark.parametrize("function", ARGUMENTS, ids=lambda function: function.__name__)
def test_the_python_arguments(function):
    _, *parameters = inspect.signature(function).parameters.values()
    assert {each.name for each in parameters if each.kind == each.KEYWORD_ONLY} == set(ARGUMENTS[function].split())


def test_an_argument_that_does_not_exist_is_refused(tmp_path):
    for name in ("rnak", "strength"):
        with pytest.raises(TypeError, match=name):
            build("adapter", out=tmp_path, **{name: 1})


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(cli, command):
    listed = re.findall(r"^  --([\w-]+)", cli(command, "--help").succeeded().out, re.MULTILINE)
    assert sorted(listed) == sorted([*FLAGS[command].split(), "help"])


@pytest.mark.parametrize(("heading", "keys"), [("", TOP_KEYS), ("[[adapter]]\n", TABLE_KEYS)], ids=["top", "table"])
def test_the_toml_keys(cli, heading, keys):
    Path("webpack-lora.toml").write_text(f"{heading}unknown = 1")
    listed = cli("build").err.partition("The settings are: ")[2]
    assert set(re.findall(r"\w+", listed)) == set(keys.split())


def test_an_argument_outranks_a_table_which_outranks_the_top_of_the_file(zoo, tmp_path):
    tables = f"[[adapter]]\nsource = '{zoo.tone}'\n[[adapter]]\nsource = '{zoo.manner}'\nrank = 3\nskip = 'q_proj'"
    (tmp_path / "site.toml").write_text(f"rank = 2\nconverter = false\ntitle = 'Saved'\n{tables}")

    def built(**arguments):
        result = build(config=tmp_path / "site.toml", out=tmp_path / "site", **arguments)
        site = read_json(result.out / "site.json")
        return [(each.rank, each.layers) for each in result.adapters], site["title"], site["converter"]

    # An argument at its default is not a choice.
    assert built(rank=None, converter=True, title=None) == ([(2, 22), (3, 3)], "Saved", None)
    assert built(rank=1, skip=["layers.0."], title="") == ([(1, 15), (1, 2)], None, None)


def test_a_switch_that_is_none_is_off(zoo, tmp_path):
    site = build(zoo.tone, page=None, converter=None, out=tmp_path).out
    assert not (site / "index.html").exists() and read_json(site / "site.json")["converter"] is None


def test_an_option_of_another_task_is_refused_by_its_flag(cli, zoo):
    cli("verify", zoo.chat_site, "--min-psnr", 30).refused("--min-psnr does not apply", "chat site")
    cli("verify", zoo.image_site, "--max-kl", 1).refused("--max-kl does not apply")
    cli("run", zoo.chat_site).refused("--prompt")
