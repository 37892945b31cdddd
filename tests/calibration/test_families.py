"""Every family calibrates, and is then closer to its original."""

import json

import pytest
import torch
from support import language_models, models, speech, z_image
from support.checks import failures, proven
from support.zoo import read_json
from webpack_lora import build, pack, verify
from webpack_lora.calibration import calibrate, matrices, moments, rounding
from webpack_lora.families.decoder import calibration as chat_calibration

from bench.training.reference import dequantised


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=str)
def each_dtype(request, monkeypatch):
    monkeypatch.setattr(matrices, "product_dtype", lambda *_: request.param)


def compared(tmp_path, file, **options):
    """The loss of plain int4 and of calibrated int4, and the matrices that were left out of calibration."""
    plain, ours = (build(quant="int4", calibrate=each, out=tmp_path / "site", **options) for each in (False, file))
    manifest = read_json(ours.out / "web_weights/manifest.json")
    stored = {entry["name"].removesuffix(".q") for entry in manifest["entries"] if "scheme" in entry}
    left = {name.split(".")[-2] for name in stored - manifest["calibration"]["errors"].keys()}
    return plain.loss.rounding, ours.loss.rounding, left


@pytest.mark.parametrize("name", language_models.CASES)
def test_a_language_model(tmp_path, monkeypatch, each_dtype, name):
    monkeypatch.setattr(chat_calibration, "_REPLY_TOKENS", 12)
    asked = "What is the capital of France, and what is it known for?"
    records = [{"prompt": asked}, {"prompt": "And?"}, {"prompt": asked, "completion": models.CORPUS}]
    (file := tmp_path / "chats.json").write_text(json.dumps(records))
    plain, ours, left = compared(tmp_path, file, base=language_models.save(tmp_path / "base", name))
    assert ours["kl"] < 0.7 * plain["kl"]
    assert left <= {"embed_tokens", "embed_tokens_per_layer", "wte", "wpe"}


@pytest.mark.parametrize("family", ["klein", "z-image"])
def test_a_picture_model(zoo, tmp_path, each_dtype, family):
    (file := tmp_path / "prompts.txt").write_text("a fox on a blue background\na blue France\nwhat is a fox\n")
    base = zoo.klein("odd") if family == "klein" else z_image.saved(zoo, "odd")
    plain, ours, left = compared(tmp_path, file, base=base, size="16x16", prompt_length=24)
    assert ours["psnr"] > plain["psnr"] + 3
    assert left == {"embed_tokens"}


@pytest.mark.parametrize("family", ["whisper", "qwen3_asr"])
def test_a_speech_model(zoo, tmp_path, monkeypatch, each_dtype, family):
    monkeypatch.setattr(f"webpack_lora.families.{family}.calibration.MAX_TRANSCRIPT_TOKENS", 30)
    file = speech.save_audio(tmp_path / "heard.flac", speech.probe_samples(), codec="flac")
    plain, ours, left = compared(tmp_path, file, base=getattr(zoo, family))
    assert ours["kl"] < 0.7 * plain["kl"]
    assert left <= {"embed_tokens", "conv1", "conv2", "conv2d1", "conv2d2", "conv2d3"}


def test_only_a_large_model_on_a_processor_that_has_bfloat16_is_run_in_it(monkeypatch):
    def chosen(weights=10**9, device="cpu"):
        return matrices.product_dtype(weights, torch.device(device))

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    assert chosen() == torch.bfloat16
    assert chosen(135_000_000) == chosen(device="cuda") == chosen(device="mps") == torch.float32
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": False})
    assert chosen() == torch.float32
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert chosen() == torch.float32


def test_bfloat16_sees_nearly_the_same_inputs_and_rounds_the_original_weights(zoo, tmp_path, chats, monkeypatch):
    seen, right = [], rounding.Rounder.round
    monkeypatch.setattr(rounding.Rounder, "round", lambda *given: (seen[-1].append(given), right(*given))[1])
    for dtype in (torch.float32, torch.bfloat16):
        seen.append([])
        monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / str(len(seen))))
        monkeypatch.setattr(matrices, "product_dtype", lambda *_, dtype=dtype: dtype)
        pack(zoo.llama, quant="int6", calibrate=chats, out=tmp_path / "out")
    errors = []
    for (exact, exact_rows, _), (quick, quick_rows, _) in zip(*seen, strict=True):
        assert torch.equal(quick_rows, exact_rows)
        errors.append((quick._hessian - exact._hessian).norm() / exact._hessian.norm())
    assert min(errors) > 0 and max(errors) < 0.05


def test_the_browser_runs_it_and_verify_tells_it_from_another_source(zoo, tmp_path, chats):
    built = build(zoo.tone, quant="int4", calibrate=chats, merge=True, out=tmp_path / "site")
    assert proven(built.out)["kl"] == pytest.approx(built.loss.rounding["kl"], rel=0.1)
    entries = read_json(built.out / "web_weights/manifest.json")["entries"]
    assert {each["scheme"] for each in entries if "scheme" in each and ".layers." in each["name"]} == {"int4", "int6"}

    other = models.language_model("llama")
    other.model.layers[1].mlp.up_proj.weight.data[0] *= -1
    other.save_pretrained(tmp_path / "other")
    models.tokenizer().save_pretrained(tmp_path / "other")
    assert ("pack", "model.layers.1.mlp.up_proj.weight") in failures(verify(built.out, base=tmp_path / "other"))


def test_a_layers_inputs_and_gradients_are_those_of_the_whole_model(zoo, tmp_path, chats, monkeypatch):
    """Even where no weights are kept. A later block's inputs come through the rounded blocks before it."""
    seen, measure, rounders = {"passes": []}, calibrate.measure, calibrate.rounders

    def measuring(runner, recorded, *others):
        seen["passes"].append((recorded["tokens"], found := measure(runner, recorded, *others)))
        return found

    def watching(*given):
        for names, rounder in rounders(*given):
            seen[names] = rounder._hessian
            yield names, rounder

    monkeypatch.setattr(matrices, "_KEPT_BYTES", 0)
    monkeypatch.setattr(moments, "_COLUMNS_AT_ONCE", 24)
    monkeypatch.setattr(calibrate, "measure", measuring)
    monkeypatch.setattr(calibrate, "rounders", watching)
    site = build(base=zoo.llama, quant="int4", calibrate=chats, measure=False, out=tmp_path / "site").out

    model, rounded = models.language_model("llama"), models.language_model("llama")
    rounded.model.layers[0] = dequantised(models.language_model("llama"), site).model.layers[0]
    name, outputs, inputs = "model.layers.1.mlp.down_proj", [], []
    model.get_submodule(name).register_forward_hook(lambda module, given, output: outputs.append(output))
    rounded.get_submodule(name).register_forward_pre_hook(lambda module, given: inputs.append(given[0][0].detach()))
    products = 0
    for seed, (tokens, found) in enumerate(seen["passes"]):
        assert models.tokenizer().decode(tokens).startswith("<|im_start|>user")
        logits = model(torch.tensor([tokens])).logits
        shares = logits.detach().softmax(-1)
        noise = torch.randn(logits.shape, generator=torch.Generator().manual_seed(seed)) * shares.sqrt()
        [gradient] = torch.autograd.grad(logits, outputs[-1], noise - shares * noise.sum(-1, keepdim=True))
        weights = gradient[0].square().sum(-1)
        torch.testing.assert_close(found[f"{name}.weight"]["by_token"], weights, rtol=1e-3, atol=0)
        rounded(torch.tensor([tokens]))
        products += inputs[-1].T * weights @ inputs[-1]
    hessian = seen[f"{name}.weight",]
    diagonal, energies = hessian.diagonal(), products.diagonal()
    torch.testing.assert_close(diagonal - (diagonal.mean() - 1), energies / energies.mean(), rtol=1e-3, atol=0)
    # Off the diagonal, all are shrunk by one factor.
    ours, right = (each - each.diagonal().diag() for each in (hessian, products))
    assert (ours / ours.norm() - right / right.norm()).norm() < 1e-3
    assert tuple(f"model.layers.0.self_attn.{each}_proj.weight" for each in "qkv") in seen
