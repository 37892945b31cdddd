from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import models
from support.checks import failures, proven
from support.zoo import contents, read_json
from webpack_lora import build, pack, verify
from webpack_lora.formats.schemes import int4


@given(st.integers(1, 9), st.integers(1, 130), st.integers(-30, 30), st.sampled_from([0, 1, 1000]), st.integers(0, 99))
def test_any_rows_come_back_within_rounding(rows, cols, power, offset, seed):
    random = np.random.default_rng(seed)
    values = ((random.standard_t(2, (rows, cols)) + offset) * 10.0 ** (power / 2)).astype(np.float32)
    values[0] *= seed % 2
    values[-1, : cols // 2] = values[-1, 0]
    assert int4.Int4().within_rounding(int4.quantise(values).values(cols), values, 0)


def test_it_beats_even_levels_between_each_groups_ends():
    values = np.random.default_rng(0).standard_normal((99, 2048), np.float32)
    groups = values.reshape(-1, 32)
    low, step = groups.min(1, keepdims=True), np.ptp(groups, 1, keepdims=True) / 15
    plain = np.linalg.norm(np.rint((groups - low) / step) * step + low - groups)
    assert np.linalg.norm(int4.quantise(values).values(2048) - values) < 0.96 * plain


def test_the_layout_that_the_docs_give():
    rows = int4.Int4Rows(np.uint8([[0xF0, 0x03]]), np.int8([[[15, -2]]]), np.float32([0.5]))
    assert np.allclose(rows.values(3), [[-8.5, 6.5, -5.5]])


def test_a_language_model_and_its_merge(cli, zoo, tmp_path):
    said = cli("build", zoo.tone, "--quant", "int4", "--merge").succeeded().err
    manifest = read_json(tmp_path / "work/_site/web_weights/manifest.json")
    assert 0.05 < manifest["error"] < 0.09 and f"{manifest['error']:.1%} off" in said
    assert proven("_site")["kl"] > 0.001
    assert contents(pack("_site/web_weights", out="again").out) == contents(tmp_path / "work/_site/web_weights")
    cli("build", zoo.tone, "--base", "again", "--quant", "int8").refused("already packed as int4")
    cli("build", zoo.tone, "--quant", "q4").refused("int8 or int4")
    cli("pack", zoo.tone, "--quant", "int4", "--out", "adapter").refused("always int8")


def test_klein_on_sizes_that_no_group_divides(zoo, tmp_path):
    adapter = models.save_diffusers_adapter(tmp_path / "adapter", models.klein("odd").transformer)
    options = {"steps": 1, "size": "8x12", "prompt_length": 19, "out": tmp_path / "site"}
    assert 20 < proven(build(adapter, base=zoo.klein("odd"), quant="int4", **options).out)["psnr"] < 43


def test_a_fault_in_the_rounding_is_caught(zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))
    right = int4.quantise
    monkeypatch.setattr(int4, "quantise", lambda values: replace(rows := right(values), levels=rows.levels & 0xFE))
    site = build(zoo.tone, quant="int4", out=tmp_path / "site").out
    assert failures(verify(site)) == [("pack", "model.embed_tokens.weight")]
