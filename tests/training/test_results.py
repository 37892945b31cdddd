"""What `train` writes holds all that it was trained with, and is not lost."""

import base64
import io
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from support.hub import COMMIT, Hub, serving
from support.training import CHATS, write_records
from support.zoo import contents, read_json
from webpack_lora import build
from webpack_lora.bases.tokenizer import Tokenizer
from webpack_lora.formats.site import Site
from webpack_lora.support.errors import InputError
from webpack_lora.training.result import Destination, peft_folder

TEMPLATE = """{% for m in messages %}{{ m.role }} says: {{ m.content }}<|im_end|>{% endfor %}\
{% if add_generation_prompt %}assistant says:{% endif %}"""


@pytest.fixture
def train(cli):
    data = write_records(Path("chats.jsonl"), CHATS)
    return lambda site, *flags: cli("train", site, "--data", data, "--out", "mine", "--steps", 1, *flags)


@pytest.fixture(scope="module")
def templated(zoo):
    """An adapter that brings a chat template, and its site."""
    adapter = shutil.copytree(zoo.tone, zoo.root / "templated")
    (adapter / "chat_template.jinja").write_text(TEMPLATE, "utf-8")
    return adapter, build(adapter, system="Be brief.", converter=False, out=zoo.root / "templated-site").out


def tokenizer_of(site):
    return Tokenizer.in_folder(Site(site).tokenizer.parent)


def test_the_printed_build_has_the_template_and_the_system_prompt_of_the_training(cli, train, templated):
    adapter, site = templated
    assert "Next: `webpack-lora build mine '--system=Be brief.'`" in train(site, "--from", adapter).succeeded().out
    assert tokenizer_of(build("mine", converter=False).out) == tokenizer_of(site)
    assert tokenizer_of(site).settings["chat_template"] == TEMPLATE


def test_so_has_the_zip_of_one_that_a_visitor_trained(js, zoo, templated, tmp_path):
    saved = js(
        """return using("templated-site", {}, async (model) => {
          const { name } = await model.train({ examples: given.examples, steps: 1, keep: false });
          return base64(await (await model.exportAdapter(name)).bytes());
        });""",
        examples=CHATS,
    )
    zipfile.ZipFile(io.BytesIO(base64.b64decode(saved))).extractall(tmp_path / "mine")
    site = build(tmp_path / "mine", base=zoo.llama, converter=False, out=tmp_path / "site").out
    assert tokenizer_of(site) == tokenizer_of(templated[1])


def test_a_result_outlasts_a_tokenizer_that_cannot_be_had_again(js, templated):
    steps, warnings = js(
        """return using("templated-site", {}, async (model) => {
          const [usual, warnings] = [fetch, []];
          await caches.delete("webpack-lora");
          globalThis.fetch = async () => new Response("", { status: 403 });
          const options = { examples: given.examples, steps: 2, keep: false, onWarning: (said) => warnings.push(said) };
          const { losses } = await model.train(options).finally(() => (globalThis.fetch = usual));
          return [losses.length, warnings];
        });""",
        examples=CHATS,
    )
    assert steps == 2 and "will lack this site's tokenizer" in warnings[0]


def test_a_start_that_would_not_be_the_one_named_is_refused(train, zoo, templated):
    train(zoo.chat_site, "--from", templated[0]).refused("brings its own tokenizer or chat template")
    train(zoo.chat_site, "--from", "tone", "--adapter", "tone").refused("count twice")
    train(zoo.chat_site, "--from", "").refused("--from is empty")
    train(zoo.chat_site, "--data", os.devnull).refused(os.devnull, "is a pipe or a device")


@pytest.mark.parametrize("subfolder", ["", "chat"])
def test_the_bases_commit_and_subfolder_are_recorded(zoo, tmp_path, monkeypatch, subfolder):
    shutil.copytree(zoo.llama, tmp_path / "repo" / subfolder)
    place = f":{subfolder}" if subfolder else ""
    with serving(Hub()) as hub:
        hub.repos["lab/base"] = tmp_path / "repo"
        hub.stand_in(monkeypatch, tmp_path / "hub-cache")
        site = Site(build(base=f"lab/base{place}", converter=False, out=tmp_path / "site").out)
        trained = {path.name: path.read_bytes() for path in zoo.tone.glob("adapter_*")}
        trained["adapter_config.json"] = trained["adapter_config.json"].replace(bytes(zoo.llama), b"lab/base")
        out = Destination(tmp_path / "mine", []).write(peft_folder(site, trained), 1, finished=True)
        config = read_json(out / "adapter_config.json")
        recorded = (f"lab/base@{COMMIT}:chat", None) if subfolder else ("lab/base", COMMIT)
        assert (config["base_model_name_or_path"], config["revision"]) == recorded
        assert Site(build(out, converter=False, out=tmp_path / "again").out).base == site.base


def test_no_other_command_replaces_a_trained_adapter(cli, train, zoo):
    assert "warm-up of 2 steps takes the whole run" in train(zoo.chat_site, "--warmup", 2, "--steps", 2).succeeded().err
    before = {name: sha256 for name, sha256 in contents(Path("mine")).items() if name.startswith("adapter_")}
    cli("unpack", zoo.chat_site / "web_weights_tone", "--out", "mine").refused("did not write", "adapter_config.json")
    cli("pack", zoo.tone, "--out", "mine").refused("holds a trained adapter")
    cli("build", zoo.tone, "--out", "mine", "--no-converter").succeeded()
    assert len(before) == 2 and before.items() <= contents(Path("mine")).items()


def test_a_result_that_cannot_take_the_last_ones_place_goes_beside_it(tmp_path):
    def write(text, **how):
        return Destination(tmp_path / "mine", []).write({"adapter_model.safetensors": text}, 5, **how)

    assert write(b"early", finished=False) == write(b"whole", finished=True) == tmp_path / "mine"
    assert write(b"stopped", finished=False) == tmp_path / "mine-step-5"
    assert (tmp_path / "mine/adapter_model.safetensors").read_bytes() == b"whole"
    (tmp_path / "mine/adapter_model.safetensors").write_bytes(b"edited")
    with pytest.raises(InputError, match=r"is in .*mine-step-5-2 instead"):
        write(b"later", finished=True)
    found = {path.parent.name: path.read_bytes() for path in tmp_path.glob("*/adapter_model.safetensors")}
    assert found == {"mine": b"edited", "mine-step-5": b"stopped", "mine-step-5-2": b"later"}
