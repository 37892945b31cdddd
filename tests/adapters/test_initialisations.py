"""PiSSA, OLoRA and their kin, whose initialisation changes the base."""

import copy
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
from peft.tuners.lora import astra, corda
from support import carrying, models
from support.carrying import pack_checks
from support.packed import assert_close, read_updates, relative
from support.zoo import edit_json
from webpack_lora import build, pack
from webpack_lora.adapters.modules import ModuleNames
from webpack_lora.families import opening
from webpack_lora.families.registry import NAMING
from webpack_lora.packing.unpack import unpack

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")

# Training moves the factors little, so the update is a small difference of large terms.
SLIGHTLY = 0.002
TARGETS = ["q_proj", "k_proj", "down_proj"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return models.save_language_model(tmp_path_factory.mktemp("base"), "llama", num_hidden_layers=1)


def true_updates(adapted, base):
    """How far each trained weight is from the original."""
    before, after = carrying.load(base).state_dict(), copy.deepcopy(adapted).merge_and_unload().state_dict()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    return {name.removesuffix(".weight"): (after[name] - before[name]).numpy() for name in changed}


@pytest.mark.parametrize("method", ["pissa", "olora"])
@pytest.mark.parametrize("more", [{}, {"use_rslora": True, "rank_pattern": {"k_proj": 24}}], ids=["plain", "patterns"])
def test_the_plain_update_is_recovered(cli, base, tmp_path, method, more):
    settings = {"init_lora_weights": method, "lora_alpha": 12, "target_modules": TARGETS, **more}
    expected = true_updates(carrying.save_trained(Path("saved"), base, size=SLIGHTLY, **settings), base)
    cli("pack", "saved", "--out", "no").refused(method, "--base")
    assert method in cli("inspect", "saved").succeeded().out
    assert "nothing like" not in cli("build", "saved", "--merge").succeeded().err
    assert_close(read_updates(Path("_site/web_weights_saved")), expected)
    checks = pack_checks("_site", tmp_path)
    assert {check.status for check in checks} == {"passed"} and "as PEFT reads it" in checks[1].message
    unpack("_site/web_weights_saved", out="back")
    assert_close(true_updates(peft.PeftModel.from_pretrained(carrying.load(base), "back"), base), expected)


def test_with_dora_and_an_embedding(base, tmp_path):
    settings = {"init_lora_weights": "pissa", "use_dora": True, "target_modules": TARGETS}
    trained = carrying.save_trained(tmp_path / "saved", base, size=0.01, modules_to_save=["embed_tokens"], **settings)
    site = build(tmp_path / "saved", out=tmp_path / "site").out
    plain = carrying.logits(carrying.load(base))
    applied = carrying.logits(carrying.with_packed(base, site / "web_weights_saved"))
    assert relative(applied - plain, carrying.logits(trained) - plain) < 0.02
    assert {check.status for check in pack_checks(site, tmp_path)} == {"passed"}


@pytest.mark.parametrize("method", ["pissa", "olora"])
def test_the_signs_of_the_decomposition_do_not_matter(base, tmp_path, monkeypatch, method):
    """Another LAPACK, or a GPU, may negate any pair of vectors."""
    svd, qr = torch.linalg.svd, torch.linalg.qr

    def negated(left, *rest):
        signs = (-1.0) ** torch.arange(left.shape[1])
        return left * signs, *rest[:-1], rest[-1] * signs[:, None]

    monkeypatch.setattr(torch.linalg, "svd", lambda *given, **options: negated(*svd(*given, **options)))
    monkeypatch.setattr(torch.linalg, "qr", lambda *given, **options: negated(*qr(*given, **options)))
    trained = carrying.save_trained(tmp_path / "saved", base, size=SLIGHTLY, init_lora_weights=method)
    assert_close(
        read_updates(pack(tmp_path / "saved", base=base, out=tmp_path / "out").out), true_updates(trained, base)
    )


@pytest.mark.parametrize("method", ["pissa", "olora"])
def test_training_in_bfloat16_adds_only_the_rounding_of_the_residual(tmp_path, method):
    base = models.save_language_model(tmp_path / "base", "llama", torch.bfloat16, num_hidden_layers=1)
    config = peft.LoraConfig(r=4, init_lora_weights=method, target_modules=TARGETS)
    trained = carrying.train(peft.get_peft_model(carrying.load(base).bfloat16(), config), size=SLIGHTLY)
    trained.save_pretrained(tmp_path / "saved")
    ours = read_updates(pack(tmp_path / "saved", base=base, out=tmp_path / "out").out)
    for name, update in true_updates(trained.float(), base).items():
        residual = trained.get_submodule(f"base_model.model.{name}").weight.detach().numpy()
        assert (np.abs(ours[name] - update) <= 2**-8 * np.abs(residual) + 0.01 * np.abs(update).max()).all()


def test_a_fused_layer_is_decomposed_whole(base, tmp_path, monkeypatch):
    network, attention = carrying.load(base), "model.layers.0.self_attn"
    parts = [f"{attention}.{name}" for name in ("k_proj", "v_proj")]
    fused = torch.nn.Linear(48, 48, bias=False)
    fused.weight.data = torch.cat([network.get_submodule(name).weight.data for name in parts])
    before = fused.weight.data.clone()
    network.get_submodule(attention).kv = fused
    config = peft.LoraConfig(r=4, init_lora_weights="pissa", target_modules=["kv"])
    trained = carrying.train(peft.get_peft_model(network, config), size=SLIGHTLY)
    trained.save_pretrained(tmp_path / "saved")
    names = ModuleNames(aliases={"model.layers.#.self_attn.kv": tuple(name.replace("0", "#") for name in parts)})
    monkeypatch.setattr(opening, "NAMING", NAMING.for_base([names], ()))
    update = trained.merge_and_unload().get_submodule(f"{attention}.kv").weight.data - before
    packed = pack(tmp_path / "saved", base=base, out=tmp_path / "out").out
    assert_close(read_updates(packed), dict(zip(parts, update.chunk(2), strict=True)))


def started(network, method):
    """An adapter that is about to be trained."""
    text = torch.randint(300, (4, 60), generator=torch.Generator().manual_seed(0))
    config = peft.LoraConfig(r=4, lora_alpha=12, init_lora_weights=method, target_modules=TARGETS)

    def backward():
        network(text, labels=text).loss.backward()

    if method == "corda":
        config.corda_config = peft.tuners.lora.config.CordaConfig()
        corda.preprocess_corda(network, config, run_model=lambda: [network(each[None]) for each in text])
    elif method == "astra":
        config.astra_config = peft.tuners.lora.config.AstraConfig()
        astra.preprocess_astra(network, config, run_model=lambda: [network(each[None]) for each in text])
    elif method == "lora_ga":
        config.lora_ga_config = peft.LoraGAConfig()
        peft.preprocess_loraga(network, config, backward)
    return peft.get_peft_model(network, config)


@pytest.mark.parametrize("method", ["pissa_niter_2", "corda", "astra", "lora_ga"])
def test_the_others_name_a_conversion_that_works(cli, base, method):
    adapted = started(carrying.load(base), method)
    config = adapted.peft_config["default"]
    config.init_lora_weights = True
    adapted.save_pretrained("initial")
    config.init_lora_weights = method
    carrying.train(adapted, size=SLIGHTLY).save_pretrained("saved")
    expected = true_updates(adapted, base)
    cli("build", "saved").refused(method, "path_initial_model_for_weight_conversion", "merge_and_unload")

    adapted.save_pretrained("converted", path_initial_model_for_weight_conversion=str(Path("initial").absolute()))
    cli("build", "converted").succeeded()
    assert_close(read_updates(Path("_site/web_weights_converted")), expected)


def test_a_base_that_cannot_give_the_update_is_named(cli, base):
    adapted = carrying.save_trained(Path("saved"), base, size=SLIGHTLY, init_lora_weights="pissa")
    cli("pack", base, "--out", "rounded").succeeded()
    cli("build", "saved", "--base", "rounded").refused("already rounded", "--base ORIGINAL")
    cli("pack", "saved", "--base", base, "--out", "packed").succeeded()
    cli("build", "packed", "--base", "rounded").succeeded()

    adapted.unload().save_pretrained("residual")
    models.tokenizer().save_pretrained("residual")
    assert cli("build", "saved", "--base", "residual").succeeded().err.count("If the base is the residual model") == 1
    edit_json(Path("saved/adapter_config.json"), init_lora_weights=True)
    assert "residual model" not in cli("build", "saved", "--base", "residual").succeeded().err

    tied = models.save_language_model(Path("tied"), "llama", tie_word_embeddings=True, num_hidden_layers=1)
    carrying.save_trained(Path("head"), tied, init_lora_weights="olora", target_modules=["lm_head"])
    cli("build", "head").refused("embedding that is tied", "merge_and_unload")
    flat = carrying.load(base)
    torch.nn.init.orthogonal_(flat.model.layers[0].self_attn.q_proj.weight)
    flat.save_pretrained("residual")
    carrying.save_trained(Path("flat"), "residual", init_lora_weights="pissa")
    cli("build", "flat").refused("q_proj has no single decomposition", "path_initial_model_for_weight_conversion")


@pytest.mark.parametrize("method", ["pissa", "olora"])
def test_an_untrained_one(cli, base, method):
    carrying.save_trained(Path("saved"), base, size=0, init_lora_weights=method)
    cli("build", "saved").refused("untrained")
