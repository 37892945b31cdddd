"""`webpack-lora train`, and the sites that it trains on."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import models
from support.commands import COMMAND
from support.packed import read_updates, relative
from support.trainers import save_gguf
from support.training import CHATS, write_records
from support.zoo import contents, edit_json, read_json
from webpack_lora import build

from bench.training.reference import batch_loss, dequantised, train_in_pytorch, with_adapter


@pytest.fixture
def data(cli, tmp_path):
    return write_records(tmp_path / "work" / "chats.jsonl", CHATS)


def test_a_bare_base_is_built_verified_and_trained_and_the_result_is_built(cli, zoo, data, tmp_path):
    cli("build", "--base", zoo.llama).succeeded()
    cli("verify").succeeded()
    done = cli("train", "--data", data, "--out", "mine", "--epochs", 2, "--batch-size", 4, "--held-out", 1).succeeded()
    assert "Trained 4,032 parameters" in done.out and "Next: `webpack-lora build mine`" in done.out
    assert "Step 4 of 4" in done.err and "held-out" in done.out
    config = read_json(tmp_path / "work/mine/adapter_config.json")
    assert (config["r"], config["lora_alpha"], config["target_modules"]) == (8, 8, ["q_proj", "v_proj"])
    cli("build", "mine", "--out", "tuned").succeeded()
    cli("verify", "tuned").succeeded()


def test_it_goes_on_from_an_adapter_to_the_factors_that_peft_reaches(cli, zoo, data, tmp_path):
    settings = {"target_modules": ["o_proj", "gate_proj"], "use_rslora": True, "rank_pattern": {"o_proj": 9}}
    start = models.save_peft_adapter(tmp_path / "start", models.language_model("llama"), **settings)
    flags = ["--steps", 5, "--batch-size", 6, "--learning-rate", 0.01, "--schedule", "linear", "--no-shuffle", "--json"]
    found = json.loads(
        cli("train", zoo.chat_site, "--data", data, "--from", start, "--out", "on", *flags).succeeded().out
    )

    def base():
        return dequantised(models.language_model("llama"), zoo.chat_site)

    model, ours, tokenizer = with_adapter(base(), start), with_adapter(base(), "on"), models.tokenizer()
    losses, _ = train_in_pytorch(model, lambda _: batch_loss(model, tokenizer, CHATS), 5, 0.01, "linear")
    assert found["losses"] == pytest.approx(losses, rel=1e-3)
    with torch.no_grad():
        assert relative(batch_loss(ours, tokenizer, CHATS), batch_loss(model, tokenizer, CHATS)) < 1e-3
        assert all(relative(a, b) < 1e-3 for a, b in zip(ours.parameters(), model.parameters(), strict=True))


def test_it_goes_on_from_a_gguf_as_from_its_peft_folder(cli, zoo, data, tmp_path):
    file = save_gguf(tmp_path / "x.gguf", load_file(zoo.tone / "adapter_model.safetensors"), "llama", 8, 12)
    folder = shutil.copytree(zoo.tone, tmp_path / "peft")
    edit_json(folder / "adapter_config.json", lora_alpha=8)
    for start, out in ((file, "from-gguf"), (folder, "from-peft")):
        cli("train", zoo.chat_site, "--data", data, "--from", start, "--out", out, "--steps", 1).succeeded()
    ours, theirs = (load_file(f"{out}/adapter_model.safetensors") for out in ("from-gguf", "from-peft"))
    torch.testing.assert_close(ours, theirs)


def mobile_settings(path, layers, rank=3):
    shapes = {}
    for layer, (outputs, inputs) in layers.items():
        shapes[f"backbone.model.layers.{layer}.lora_A.lora.weight"] = [rank, inputs]
        shapes[f"backbone.model.layers.{layer}.lora_B.lora.weight"] = [outputs, rank]
    specs = {name: {"dtype": "float32", "shape": shape} for name, shape in shapes.items()}
    path.write_text(
        json.dumps({"requires_grad": list(specs), "trainable_tensor_specs": specs, "rank": rank, "alpha": 12})
    )
    return path


def test_settings_choose_exactly_their_layers(cli, zoo, data, tmp_path):
    file = mobile_settings(tmp_path / "settings.json", {"0.self_attn.q_proj": (48, 48), "2.self_attn.v_proj": (24, 48)})
    command = ["train", zoo.chat_site, "--data", data, "--out", "mine", "--settings", file, "--steps", 1]
    assert json.loads(cli(*command, "--adapter", "tone:0.5", "--json").succeeded().out)["parameters"] == 3 * (96 + 72)
    loaded = with_adapter(models.language_model("llama"), "mine")
    assert (loaded.get_nb_trainable_parameters()[0], loaded.peft_config["default"].lora_alpha) == (3 * (96 + 72), 12)
    cli(*command, "--rank", 4).refused("--settings already gives the rank")
    mobile_settings(file, {"0.self_attn.q_proj": (576, 576)})
    cli(*command).refused("does not fit this site", "[576, 576]", "[48, 48]")


def test_a_folder_of_pictures_gives_an_adapter_that_peft_loads_and_build_accepts(cli, zoo, tmp_path):
    folder = tmp_path / "pictures"
    (folder / "more").mkdir(parents=True)
    Image.new("RGBA", (90, 50), "red").save(folder / "a.png")
    Image.new("RGB", (20, 31), "blue").save(folder / "more" / "b.jpg")
    (folder / "a.txt").write_text("a fox " * 30)
    write_records(folder / "metadata.jsonl", [{"file_name": "more/b.jpg", "text": "blue"}])
    command = ["train", zoo.image_site, "--data", folder, "--out", "mine", "--steps", 2]
    assert "Cut 1 of the 2 captions" in cli(*command).succeeded().err
    loaded = with_adapter(models.klein("even").transformer, "mine")
    saved = load_file("mine/adapter_model.safetensors")
    assert loaded.get_nb_trainable_parameters()[0] == sum(each.numel() for each in saved.values()) and len(saved) == 24
    cli("build", "mine").succeeded()
    cli(*command, "--resolution", 30).refused("--resolution must be a multiple of 8")
    (folder / "a.png").write_text("not a picture")
    cli(*command).refused("a.png is not a picture")


def test_a_painters_adapter_is_built_with_the_prompt_length_that_it_was_trained_with(cli, zoo, tmp_path):
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (32, 32), "red").save(tmp_path / "pictures/a.png")
    flags = ["--data", tmp_path / "pictures", "--caption", "red", "--out", "mine", "--steps", 1]
    cli("train", zoo.image_site, *flags).succeeded()
    cli("pack", "mine", "--out", "packed").succeeded()
    length = read_json(zoo.image_site / "site.json")["settings"]["prompt_length"]
    cli("unpack", "packed", "--out", "unpacked").succeeded()
    for source in ("mine", "packed", "unpacked"):
        said = cli("build", source, "--base", zoo.klein("even")).succeeded().err
        assert read_json(Path("_site/site.json"))["settings"]["prompt_length"] == length != 512
        assert f"Prompt length: {length}" in said and "warning" not in said
    said = cli("build", "mine", "--prompt-length", 99).succeeded().err
    assert f"was trained with --prompt-length {length}, and this site has 99" in said
    assert "and this site has 99" in cli("train", *flags[:4], "--out", "more", "--from", "mine", "--steps", 1).err


def test_what_cannot_be_trained_is_refused_and_nothing_is_lost(cli, zoo, data, tmp_path):
    def train(*flags, site=zoo.chat_site, examples=data):
        return cli("train", site, "--data", examples, "--out", "mine", "--steps", 1, *flags)

    train().succeeded()
    before = contents(tmp_path / "work/mine")
    train(examples="absent.csv").refused("absent.csv does not exist")
    train(examples=tmp_path).refused("is a folder")
    train(site=zoo.image_site).refused("is a file", "folder of pictures")
    train(site=zoo.speech_site).refused("speech-to-text site", "cannot be trained")
    train(examples=write_records(tmp_path / "bad.jsonl", [*CHATS, {"txt": "a"}])).refused("bad.jsonl, line 7")
    train("--batch-size", 0).refused("--batch-size must be at least 1")
    train("--caption", "a").refused("no option --caption")
    train("--epochs", 1).refused("--steps and --epochs")
    train("--adapter", "nobody").refused("no adapter named 'nobody'")
    site = shutil.copytree(zoo.chat_site, tmp_path / "site")
    cli("train", site, "--data", data, "--out", site).refused("holds a site")
    train("--from", "mine").refused("mine")
    for layer, remedy in (("q_proj", "--adapter"), ("lm_head", "--merge")):
        dora = models.save_peft_adapter(
            tmp_path / layer, models.language_model("llama"), use_dora=True, target_modules=[layer]
        )
        train("--from", dora).refused("more than a plain LoRA", remedy)
    assert contents(tmp_path / "work/mine") == before
    shutil.rmtree("mine")
    shutil.copytree(zoo.tone, "mine")
    train().refused("adapter_config.json")


def test_a_loss_that_is_not_finite_fails_and_writes_the_last_good_step(cli, zoo, data):
    flags = ["--from", "tone", "--learning-rate", 1e30, "--warmup", 1, "--steps", 5]
    outcome = cli("train", zoo.chat_site, "--data", data, "--out", "mine", *flags)
    assert outcome.code == 1 and "Lower the learning rate" in outcome.err
    # The warm-up's one step changes nothing, and the next is undone.
    saved = load_file("mine/adapter_model.safetensors")
    for layer, update in read_updates(zoo.chat_site / "web_weights_tone").items():
        down, up = (saved[f"base_model.model.{layer}.lora_{letter}.weight"] for letter in "AB")
        assert relative(up @ down, update) < 1e-5


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [("killpg", signal.SIGINT, 130), ("kill", signal.SIGTERM, -signal.SIGTERM)],
    ids=["Ctrl-C", "kill"],
)
def test_a_stopped_run_leaves_the_last_checkpoint(zoo, data, tmp_path, send, number, code):
    command = [*COMMAND, "train", zoo.chat_site, "--data", data, "--out", "mine", "--steps", "100", "--batch-size", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", start_new_session=True) as process:
        next(line for line in process.stderr if "Step 20 of" in line)
        getattr(os, send)(process.pid, number)
        said = process.stderr.read()
    assert (
        process.returncode == code and "mine holds the adapter as it was after step" in said and "Traceback" not in said
    )
    assert build(tmp_path / "work/mine", out=tmp_path / "site").adapters[0].layers == 6


def test_a_run_goes_on_when_nothing_reads_its_progress(zoo, data):
    command = [*COMMAND, "train", zoo.chat_site, "--data", data, "--out", "mine", "--steps", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stderr.readline().startswith("Running in")
        process.stderr.close()
        try:
            assert process.wait(120) == 0 and "Wrote mine" in process.stdout.read()
        finally:
            process.kill()


def test_the_published_settings_train_their_460800_parameters(cli, shared, data):
    cli("build", "--base", "HuggingFaceTB/SmolLM2-135M-Instruct").succeeded()
    short = write_records(data, [{"text": "Hoo hoo"}])
    cli(
        "train", "--data", short, "--out", "mine", "--settings", shared / "examples/training_config.json", "--steps", 1
    ).succeeded()
    declared = read_json(shared / "examples/training_config.json")["trainable_tensor_specs"]
    renamed = {
        name.replace("backbone.", "base_model.model.").replace(".lora.", "."): each["shape"]
        for name, each in declared.items()
    }
    saved = load_file("mine/adapter_model.safetensors")
    assert {name: list(each.shape) for name, each in saved.items()} == renamed
    assert sum(each.numel() for each in saved.values()) == 460_800


def test_build_can_leave_training_out_or_offer_a_sample(cli, zoo, data, tmp_path):
    site = build(zoo.tone, train=False, out=tmp_path / "plain").out
    assert not (site / "assets/train").exists() and 'id="train"' not in (site / "index.html").read_text("utf-8")
    cli("train", site, "--data", data, "--out", "mine").refused("has no trainer", "--no-train")
    site = build(zoo.tone, training_sample=data, out=tmp_path / "sampled").out
    assert (site / "assets/train/sample/0.bin").read_bytes() == data.read_bytes()
    assert str(tmp_path) not in (site / "assets/train/panel.txt").read_text("utf-8")
    (tmp_path / "album").mkdir()
    for name in ("a.png", "a.txt", "diary.md"):
        (tmp_path / "album" / name).write_text(name)
    site = build(base=zoo.klein("even"), training_sample=tmp_path / "album", out=tmp_path / "painter").out
    assert sorted(path.read_text() for path in (site / "assets/train/sample").iterdir()) == ["a.png", "a.txt"]
    cli("build", zoo.tone, "--training-sample", data, "--no-train").refused("--training-sample has no use")
    cli("build", "--base", zoo.llama, "--rank", 4).refused("--rank applies to an adapter")
    cli("build").refused("No adapter was given", "--base")
