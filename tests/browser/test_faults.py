"""`verify` can fail: each planted fault is caught, and located."""

import shutil
from dataclasses import replace

import pytest
from support.checks import failures
from support.zoo import PROMPT_LENGTH
from webpack_lora import build, verify
from webpack_lora.adapters import source as adapter_source
from webpack_lora.adapters.scales import Scales
from webpack_lora.families.decoder import plan as decoder_plan
from webpack_lora.families.flux2 import klein

from bench import drivers

LAYER = "single_transformer_blocks.1.attn.to_out"


@pytest.fixture
def built(zoo, tmp_path):
    options = {"steps": 1, "prompt_length": PROMPT_LENGTH, "size": "16x16", "out": tmp_path / "site"}
    return lambda: build(zoo.style, base=zoo.klein("even"), **options).out


@pytest.mark.parametrize("folder", ["web_weights", "web_weights_manner"])
def test_a_flipped_shard_byte(cli, zoo, tmp_path, folder):
    site = shutil.copytree(zoo.chat_site, tmp_path / "site")
    [shard] = site.glob(f"{folder}/shard_000.*")
    data = bytearray(shard.read_bytes())
    data[300] ^= 1
    shard.write_bytes(data)
    assert failures(verify(site)) == [("pack", f"{folder}/{shard.name}")]
    assert cli("verify", site).code == 1
    cli("run", site, "--prompt", "hello", "--adapter", "manner").refused(shard.name, "SHA-256")


def test_a_layer_that_the_packer_drops(built, monkeypatch):
    read = adapter_source.read_adapter

    def dropping(*arguments, **options):
        adapter = read(*arguments, **options)
        return replace(adapter, modules=[module for module in adapter.modules if module.name != LAYER])

    # The fault stays in place for verify, which must not trust our own reader.
    monkeypatch.setattr(adapter_source, "read_adapter", dropping)
    assert failures(verify(built())) == [("pack", LAYER)]


def test_a_scale_that_the_packer_doubles(built, monkeypatch):
    scale = Scales.of
    monkeypatch.setattr(Scales, "of", lambda self, layer, *rest: scale(self, layer, *rest) * (1 + (layer == LAYER)))
    assert failures(verify(built())) == [("pack", LAYER)]


@pytest.mark.parametrize(
    ("line", "faulty"),
    [
        ("factors.has(name))", f"factors.has(name) && name !== '{LAYER}')"),
        ("=> strength) };", f"=> strength * (name === '{LAYER}' ? 2 : 1)) }};"),
    ],
    ids=["dropped", "doubled"],
)
def test_a_layer_that_the_runtime_gets_wrong(built, line, faulty):
    sources = shutil.copytree(drivers.WEB / "src", drivers.DIST / "planted", dirs_exist_ok=True)
    text = (sources / "model" / "adapters.ts").read_text("utf-8")
    assert text.count(line) == 1
    (sources / "model" / "adapters.ts").write_text(text.replace(line, faulty), "utf-8")
    site = built()
    shutil.copy(drivers.DIST / drivers.compile_module(sources / "index.ts"), site / "assets" / "webpack-lora.js")
    assert failures(verify(site)) == [
        ("engine", "transformer.single_transformer_blocks.1"),
        ("site", "assets/webpack-lora.js"),
    ]


def test_a_wrong_rope_theta_in_the_transformer(built, monkeypatch):
    plan = klein.plan_transformer
    monkeypatch.setattr(klein, "plan_transformer", lambda part: plan(part) | {"rope_theta": 10000})
    assert failures(verify(built())) == [("engine", "transformer.transformer_blocks.0")]


def test_a_wrong_rope_theta_in_a_language_model(zoo, tmp_path, monkeypatch):
    def wrong_rope(*_, theta, size):
        return {"rope_frequencies": [(10 * theta) ** (-i / size) for i in range(0, size, 2)]}

    monkeypatch.setattr(decoder_plan, "plan_rope", wrong_rope)
    assert failures(verify(build(zoo.tone, out=tmp_path / "site").out)) == [("engine", "model.layers.0")]
