"""Which scheme each matrix takes."""

import pytest
from webpack_lora import InputError
from webpack_lora.families.opening import open_base
from webpack_lora.sources.source import open_source

from bench.configs import MODELS, write_configs


def schemes(folder, quant):
    base = open_base(open_source(folder), {"quant": quant})
    return {name.removesuffix(".weight"): scheme.name for name, scheme in base.schemes.items()}


def having(scheme, chosen):
    return {name for name in chosen if chosen[name] == scheme}


def test_in_int4_embeddings_and_heads_take_int6(zoo):
    assert having("int6", schemes(zoo.llama, "int4")) == {"model.embed_tokens", "lm_head"}
    stem = {"model.encoder.conv1", "model.encoder.conv2", "model.decoder.embed_tokens"}
    assert having("int6", schemes(zoo.whisper, "int4")) == stem
    assert set(schemes(zoo.llama, "int6").values()) == {"int6"}


@pytest.mark.parametrize(("model", "count"), [("klein-4B", 3), ("Z-Image-Turbo", 33)])
def test_so_does_modulation(tmp_path, model, count):
    chosen = schemes(write_configs(tmp_path, MODELS[model]), "int4")
    assert [chosen[name] for name in chosen if "modulation" in name] == ["int6"] * count
    assert {chosen[name] for name in chosen if name.endswith(("to_q", "to_out.0", "down_proj"))} == {"int4"}


@pytest.mark.parametrize("quant", ["int4,transformer=int8", "text_encoder=int4", " transformer = int8 , int4"])
def test_a_component_takes_its_own_scheme(zoo, quant):
    chosen = schemes(zoo.klein("even"), quant)
    assert having("int8", chosen) == {name for name in chosen if name.startswith("transformer.")}
    assert having("int6", chosen) == {"text_encoder.model.embed_tokens"}


def test_a_sensitive_layer_that_is_named_takes_just_that_scheme(zoo):
    assert having("int6", schemes(zoo.llama, "int4,lm_head=int4")) == {"model.embed_tokens"}
    assert having("int8", schemes(zoo.whisper, "int4,proj_out=int8")) == {"model.decoder.embed_tokens"}


def test_the_last_part_that_fits_counts_and_only_whole_words_fit(zoo):
    chosen = schemes(zoo.llama, "int4,layers.1=int8,mlp=int6")
    assert having("int8", chosen) == {f"model.layers.1.self_attn.{each}_proj" for each in "qkvo"}
    with pytest.raises(InputError, match="no matrix"):
        schemes(zoo.llama, "layer=int4")


@pytest.mark.parametrize(
    ("quant", "words"),
    [
        ("vae=int4", "text_encoder, .*down_proj"),
        ("int4,int6", "two schemes"),
        ("int4,", "not ''"),
        ("mlp=q4", "not 'q4'"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(zoo, quant, words):
    with pytest.raises(InputError, match=words):
        schemes(zoo.klein("even"), quant)
