"""Added tokens, trained norms and biases. PEFT writes each adapter, and its forward pass is the oracle."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file
from support import carrying, models
from support.carrying import pack_checks
from support.packed import read_entries, read_matrices, relative, shards
from support.trainers import save
from support.zoo import edit_json, read_json
from webpack_lora import InputError, build, pack
from webpack_lora.check.originals import find_originals
from webpack_lora.check.source_checks import check_sources
from webpack_lora.formats import tensor
from webpack_lora.formats.site import Site
from webpack_lora.inspection.inspect import inspect
from webpack_lora.packing.unpack import unpack
from webpack_lora.sources.origins import noted_origins

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::peft.utils.warning.PeftWarning")

ROWS = 331
EMBEDDING, HEAD = "model.embed_tokens", "lm_head"
BOTH = ["embed_tokens", "lm_head"]
FEATURES = {
    "only resized": {},
    "both saved": {"modules_to_save": BOTH},
    "embedding saved": {"modules_to_save": ["embed_tokens"]},
    "head saved": {"modules_to_save": ["lm_head"]},
    "kept tied": {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    "tokens": {"trainable_token_indices": [329, 7]},
    "tokens apart": {"trainable_token_indices": {"embed_tokens": [3], "lm_head": [4, 5]}},
    "tokens of the head": {"trainable_token_indices": {"lm_head": [4]}},
    "lora on both": {"target_modules": BOTH},
    "dora on the head": {"target_modules": [*BOTH, "q_proj"], "use_dora": True},
    "norms and biases": {"modules_to_save": ["input_layernorm", "norm"], "bias": "all"},
}


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    sizes = {"num_hidden_layers": 1}
    return {
        tied: models.save_language_model(tmp_path_factory.mktemp("base"), "qwen2", tie_word_embeddings=tied, **sizes)
        for tied in (False, True)
    }


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    """So that a table is read in several, as a real one is."""
    monkeypatch.setattr(tensor, "SLAB_VALUES", 48 * 110)


def assert_same_logits(ours, theirs, base, within=0.03):
    """Relative to what the adapter changes, for the tokens that the base has."""
    actual, expected = carrying.logits(ours), carrying.logits(theirs)
    assert actual.shape == expected.shape
    count = min(ROWS, len(expected))
    with torch.no_grad():
        text = torch.arange(count)[None]
        effect = (theirs(text).logits[..., :count] - carrying.load(base)(text).logits[..., :count]).norm()
    assert np.linalg.norm(actual - expected) < within * effect


@pytest.mark.parametrize(
    ("feature", "tied", "size"),
    [
        *((feature, True, 336) for feature in FEATURES),
        *((feature, False, 336) for feature in ("both saved", "tokens")),
        *((feature, True, None) for feature in ("embedding saved", "tokens", "norms and biases")),
        *((feature, False, 330) for feature in ("only resized", "lora on both")),
    ],
)
def test_it_acts_as_the_trained_model_did(bases, tmp_path, feature, tied, size):
    base = bases[tied]
    trained = carrying.save_trained(tmp_path / "saved", base, size, **FEATURES[feature])
    site = build(tmp_path / "saved", base=base, merge=True, page=False, out=tmp_path / "site").out
    packed = site / "web_weights_saved"
    applied = carrying.with_packed(base, packed)
    assert_same_logits(applied, trained, base)
    checks = pack_checks(site, tmp_path)
    assert [check.status for check in checks] == ["passed"] * 3, checks
    assert "as PEFT reads it" in checks[1].message or "dora" in feature

    merged = read_matrices(packed / "merged")
    assert read_json(packed / "merged/config.json")["vocab_size"] == (size or ROWS)
    embedding, head = trained.get_input_embeddings(), trained.get_output_embeddings()
    for layer, table in ((EMBEDDING, embedding(torch.arange(size or ROWS))), (HEAD, head(torch.eye(48)).T)):
        ours, theirs = merged.get(f"{layer}.weight", merged[f"{EMBEDDING}.weight"]), table.detach().numpy()
        assert (np.abs(ours - theirs) <= np.abs(theirs).max(axis=1, keepdims=True) / 253).all()

    if "dora" not in feature:
        unpack(packed, base=base, out=tmp_path / "back")
        loaded = peft.PeftModel.from_pretrained(carrying.load(base, size), tmp_path / "back")
        assert_same_logits(loaded, applied, base, within=1e-4)


@pytest.mark.parametrize("tied", [False, True])
def test_only_the_rows_that_changed_are_shipped(bases, tmp_path, tied):
    settings = {"modules_to_save": BOTH, "ensure_weight_tying": tied}
    adapted = carrying.save_trained(tmp_path / "saved", bases[tied], 333, rows=[5, 200, 332], **settings)
    result = pack(tmp_path / "saved", base=bases[tied], rank=1, out=tmp_path / "packed")
    entries, manifest = read_entries(result.out), read_json(result.out / "manifest.json")
    stored = [name.removesuffix(".rows.ids") for name in entries if name.endswith(".rows.ids")]
    assert len(stored) == (1 if tied else 2) and manifest["version"] == 2
    for layer in stored:
        assert entries[f"{layer}.rows.ids"].tolist() == [5, 200] and entries[f"{layer}.added.q"].shape == (2, 48)
    described = f"2 added tokens, {2 * len(stored)} changed token rows"
    assert result.adapter.also == described and any(described in note for note in inspect(result.out).notes)

    # As a checkpoint holds it: with the frozen base, and the adapter's name in each key.
    (tmp_path / "saved/adapter_model.safetensors").unlink()
    torch.save(adapted.state_dict(), tmp_path / "saved/adapter_model.bin")
    assert shards(pack(tmp_path / "saved", base=bases[tied], rank=1, out=tmp_path / "raw").out) == shards(result.out)
    assert shards(pack(result.out, out=tmp_path / "again").out) == shards(result.out)


def test_copies_that_were_only_rounded_are_no_change_and_a_slight_change_of_a_norm_is_one(bases, tmp_path):
    carrying.save_trained(tmp_path / "saved", bases[False])
    file, state = tmp_path / "saved/adapter_model.safetensors", carrying.load(bases[False]).state_dict()
    copies = {name: state[name].bfloat16().float() for name in (f"{HEAD}.weight", "model.norm.weight")}
    save(file, load_file(file) | copies)
    assert read_json(pack(file, base=bases[False], out=tmp_path / "a").out / "manifest.json")["version"] == 1
    save(file, load_file(file) | {"model.norm.weight": state["model.norm.weight"] * 1.001})
    shift = read_entries(pack(file, base=bases[False], out=tmp_path / "b").out)["model.norm.weight.diff"]
    assert relative(shift, state["model.norm.weight"] * 0.001) < 1e-3


def test_max_error_leaves_out_the_rows_that_changed_least(bases, tmp_path):
    adapted = carrying.save_trained(tmp_path / "saved", bases[False], size=0.002, modules_to_save=["lm_head"])
    carrying.train(adapted, size=1, rows=[9, 300]).save_pretrained(tmp_path / "saved")
    site = build(tmp_path / "saved", base=bases[False], max_error=0.05, out=tmp_path / "site").out
    assert read_entries(site / "web_weights_saved")[f"{HEAD}.rows.ids"].tolist() == [9, 300]
    assert 0.01 < read_json(site / "web_weights_saved/manifest.json")["token_rows"][HEAD]["cut_error"] < 0.05
    assert {check.status for check in pack_checks(site, tmp_path)} == {"passed"}


def test_tokens_alone_and_rows_that_were_not_saved(cli, bases, tmp_path):
    base = bases[True]
    network = transformers.AutoModelForCausalLM.from_pretrained(base)
    network.resize_token_embeddings(334)
    adapted = carrying.train(peft.get_peft_model(network, peft.TrainableTokensConfig(token_indices=[333, 2])), size=1)
    adapted.save_pretrained("saved", save_embedding_layers=False)
    assert "mean of the other rows" in cli("pack", "saved", "--base", base, "--out", "packed").succeeded().err
    assert_same_logits(carrying.with_packed(base, Path("packed")), adapted, base)
    assert "3 added tokens" in cli("inspect", "packed").succeeded().out
    cli("inspect", "packed", "--alpha", 2).refused("--alpha")
    assert "resize_token_embeddings(334)" in cli("unpack", "packed", "--base", base, "--out", "back").succeeded().err
    assert_same_logits(peft.PeftModel.from_pretrained(carrying.load(base, 334), "back"), adapted, base)


@pytest.mark.parametrize("quant", ["int8", "int4"])
def test_a_base_that_is_already_packed(cli, bases, tmp_path, quant):
    def statuses(site):
        originals = find_originals(site, noted_origins(site.id, site.root), bases[False], {"saved": tmp_path / "saved"})
        read = {"saved": (originals.adapters["saved"].adaptation(), "webpack-lora")}
        return {check.status for check in check_sources(site, originals, read)}

    carrying.save_trained(tmp_path / "saved", bases[False], 333, rows=[5], modules_to_save=[*BOTH, "norm"])
    rounded = pack(bases[False], quant=quant, out="rounded").out
    site = Site(build(tmp_path / "saved", base=rounded, out=tmp_path / "site").out)
    assert read_entries(site.root / "web_weights_saved")[f"{HEAD}.rows.ids"].tolist() == [5]
    assert statuses(site) == {"passed"}

    assert "includes that rounding" in cli("pack", tmp_path / "saved", "--base", rounded, "--out", "first").err
    assert "rounding" not in cli("build", "first", "--base", rounded).succeeded().err
    assert statuses(Site("_site")) == {"passed"}
    assert f"a base in {quant}" in cli("build", "first", "--base", bases[False], "--quant", "int6", "--no-measure").err
    pack(tmp_path / "saved", base=bases[False], out="exact")
    assert "Give the original" in cli("unpack", "exact", "--base", rounded, "--out", "back").succeeded().err


def test_a_saved_layer_on_a_base_that_is_already_packed(bases, tmp_path):
    settings = {"target_modules": ["q_proj"], "modules_to_save": ["up_proj"]}
    carrying.save_trained(tmp_path / "saved", bases[False], **settings)
    rounded = pack(bases[False], quant="int4", out=tmp_path / "rounded").out
    site = Site(build(tmp_path / "saved", base=rounded, rank=64, out=tmp_path / "site").out)
    assert site.open(site.adapters[0]).manifest.flag("against_packed_base")


def test_a_model_that_does_not_run_and_was_saved_with_no_head(tmp_path):
    config = transformers.BloomConfig(vocab_size=50, hidden_size=16, n_layer=1, n_head=2)
    models.randomise(transformers.BloomModel(config), 0).save_pretrained(tmp_path / "bloom")
    settings = {"target_modules": ["dense"], "trainable_token_indices": [51], "modules_to_save": ["ln_f"]}
    trained = carrying.save_trained(tmp_path / "saved", tmp_path / "bloom", 52, **settings)
    packed = pack(tmp_path / "saved", base=tmp_path / "bloom", out=tmp_path / "packed").out
    assert relative(carrying.logits(carrying.with_packed(tmp_path / "bloom", packed)), carrying.logits(trained)) < 2e-3


@pytest.mark.parametrize("fault", ["changes", "added", "ids", "shift"])
def test_the_pack_check_fails_on_rows_or_a_norm_that_are_wrong(bases, tmp_path, monkeypatch, fault):
    carrying.save_trained(tmp_path / "saved", bases[False], 333, rows=[5, 6], modules_to_save=[*BOTH, "norm"])

    def spoilt(deltas, max_error):
        rows, floats = deltas.rows[HEAD], deltas.floats
        if fault == "ids":
            rows = replace(rows, ids=rows.ids[:1], changes=rows.changes.gathered(np.arange(1)))
        elif fault == "shift":
            floats = {name: each.derived(each.shape, lambda values: values * 1.01) for name, each in floats.items()}
        else:
            part = getattr(rows, fault)
            rows = replace(rows, **{fault: part.derived(part.shape, lambda values: values * 1.02)})
        return replace(deltas, rows={**deltas.rows, HEAD: rows}, floats=floats)

    monkeypatch.setattr("webpack_lora.formats.weight_deltas.WeightDeltas.within", spoilt)
    site = build(tmp_path / "saved", base=bases[False], out=tmp_path / "site").out
    [failed] = [check for check in pack_checks(site, tmp_path) if check.status == "failed"]
    assert failed.where.endswith("norm.weight" if fault == "shift" else HEAD)


def test_a_tokenizer_whose_rows_are_gone_is_refused_and_the_remedy_works(cli, bases):
    base = bases[False]
    adapted = carrying.save_chat_adapter(Path("chat"), base)
    cli("build", "chat", "--skip", "embed_tokens", "--skip", "lm_head").refused("'<|turn|>'", "Leave out --skip")
    adapted.save_pretrained("chat", save_embedding_layers=False)
    cli("build", "chat").refused("could not answer", "save_embedding_layers=True")
    adapted.save_pretrained("chat", save_embedding_layers=True)
    cli("build", "chat").succeeded()
    assert read_json(Path("_site/site.json"))["tokenizer_adapters"] == ["chat"]


def test_what_does_not_fit_is_refused_by_name(cli, bases, zoo):
    carrying.save_trained(Path("tokens"), bases[False], trainable_token_indices=[1, 2])
    cli("pack", "tokens", "--out", "no").refused("trainable_tokens_delta", "--base")
    for indices, cause in (([1], "names 1 tokens"), ([1, 1], "names 1 tokens"), ([1, 10**6], "token 1,000,000")):
        edit_json(Path("tokens/adapter_config.json"), trainable_token_indices=indices)
        cli("build", "tokens").refused("trainable_tokens_delta", cause)
    carrying.save_trained(Path("small"), bases[False], 200)
    cli("build", "small").refused("embeddings for 200 tokens", "--base")

    carrying.save_trained(Path("rows"), bases[False], 333, modules_to_save=["lm_head"])
    pack("rows", base=bases[False], out="packed")
    wider = models.save_language_model(Path("wider"), "qwen2", num_hidden_layers=1, vocab_size=340)
    cli("build", "packed", "--base", wider).refused("is [331, 48] in the adapter and [340, 48] in the base")
    manifest = read_json(Path("packed/manifest.json"))
    manifest["token_rows"][HEAD]["size"] = 334
    Path("packed/manifest.json").write_text(json.dumps(manifest))
    cli("inspect", "packed").refused("damaged", "rows of lm_head")

    file = shutil.copytree(zoo.accent, "accent") / Path("adapter_model.safetensors")
    kept = {name: values for name, values in load_file(file).items() if "proj_out" not in name}
    table = load_file(zoo.whisper / "model.safetensors")["model.decoder.embed_tokens.weight"]
    save(file, kept | {"model.decoder.embed_tokens.weight": torch.cat([table, table[:1]])})
    with pytest.raises(InputError, match=r"resizes the vocabulary.*speech-to-text"):
        build("accent")


def test_an_adapter_that_shares_only_the_template_keeps_it(bases, tmp_path):
    tokenizer = models.tokenizer()
    tokenizer.chat_template = "{{ messages[0].content }}:"
    for name, size in (("templated", None), ("padded", 333)):
        tokenizer.save_pretrained(tmp_path / name)
        carrying.save_trained(tmp_path / name, bases[False], size)
        tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    carrying.save_trained(tmp_path / "plain", bases[False])
    site = build([tmp_path / name for name in ("padded", "templated", "plain")], out=tmp_path / "site").out
    assert read_json(site / "site.json")["tokenizer_adapters"] == ["padded", "templated"]


def test_a_saved_module_that_is_missing_is_named_and_the_remedy_works(bases, tmp_path):
    carrying.save_trained(tmp_path / "saved", bases[False], modules_to_save=["norm"])
    config = tmp_path / "saved/adapter_config.json"
    edit_json(config, modules_to_save=["norm", "lm_head"])
    site = build(tmp_path / "saved", out=tmp_path / "site").out
    with pytest.raises(InputError, match=r"lacks a tensor.*lm_head"):
        pack_checks(site, site)
    edit_json(config, modules_to_save=["norm"])
    assert {check.status for check in pack_checks(site, tmp_path)} == {"passed"}
