"""How a picture model's parts on demand are laid out, left out and counted."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.zoo import contents, in_pieces, read_json
from webpack_lora import build, pack
from webpack_lora.bases import cache as base_cache
from webpack_lora.formats.folder import PackedFolder
from webpack_lora.formats.on_demand import piece_bytes
from webpack_lora.support.files import LocalFiles
from webpack_lora.support.units import show_bytes

NO_ENCODER = "references = 0\ntrain = false\nconverter = false"


def opened(folder):
    return PackedFolder(LocalFiles(Path(folder)))


def has_encoder(folder):
    return any(name.startswith(("vae.encoder.", "vae.quant_conv.")) for name in opened(folder).entries)


def test_each_part_has_shards_of_its_own_and_a_copy_keeps_them(zoo, tmp_path):
    base = opened(zoo.pieces_site / "web_weights")
    pieces, encoder = base.shards_of("embedding"), base.shards_of("encoder")
    assert len(pieces) > 50 and {base.hashed_shards[i].bytes <= 256 for i in pieces} == {True}
    for name, entry in base.entries.items():
        assert (entry.shard in pieces) == ("embed_tokens" in name)
        assert (entry.shard in encoder) == name.startswith(("vae.encoder.", "vae.quant_conv."))
    with in_pieces:
        copy = pack(zoo.pieces_site / "web_weights", out=tmp_path / "copy").out
    assert contents(copy) == contents(zoo.pieces_site / "web_weights")


def test_a_small_table_is_whole_and_a_large_one_has_a_thousand_pieces(zoo):
    assert list(read_json(zoo.image_site / "site.json")["base"]["on_demand"]) == ["encoder"]
    assert [round(size / piece_bytes(size)) for size in (2**23, 389e6, 622e6)] == [32, 1000, 1000]


def test_bfloat16_is_kept_exactly_and_never_costs_version_1(zoo, tmp_path):
    lean, first = opened(zoo.pieces_site / "web_weights"), opened(pack(zoo.bfloat16_klein, out=tmp_path / "int8").out)
    name = "decoder.conv_in.weight"
    source = load_file(zoo.bfloat16_klein / "vae/diffusion_pytorch_model.safetensors")[name]
    for folder, expected in ((lean, ("bf16", 3)), (first, ("f32", 1))):
        assert (folder.entry(f"vae.{name}").kind, folder.manifest.integer("version")) == expected
        assert np.array_equal(folder.tensors()[f"vae.{name}"].read(), source.to(torch.float32).numpy())


@pytest.mark.parametrize("stop", [1, 2, -3])
def test_an_interrupted_pack_goes_on_within_and_after_a_part(zoo, tmp_path, monkeypatch, stop):
    def progress(task, done, total):
        seen.append(done)
        if len(seen) == last:
            raise KeyboardInterrupt

    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))
    options = {"out": tmp_path / "out", "shard_size": "16KiB", "progress": progress}
    with in_pieces:
        seen, last = [], None
        right, count = contents(pack(zoo.klein("even"), **options).out), len(seen)
        shutil.rmtree(tmp_path / "cache")
        seen, last = [], stop % count
        with pytest.raises(KeyboardInterrupt):
            pack(zoo.klein("even"), **options)
        last = None
        assert contents(pack(zoo.klein("even"), **options).out) == right and len(seen) < count + stop % count


def test_only_a_site_that_can_neither_edit_nor_train_lacks_the_encoder(cli, zoo, monkeypatch):
    monkeypatch.setattr(base_cache, "_SMALLEST_LINKED_BYTES", 0)
    Path("lean.toml").write_text(NO_ENCODER)
    flags = [zoo.style, "--base", zoo.klein("even")]
    assert "encoder" not in cli("build", *flags, "--config=lean.toml", "--merge", "--out=lean").succeeded().out
    lean = opened("lean/web_weights")
    assert not has_encoder("lean/web_weights") and lean.manifest.integer("version") == 3 and not lean.damage()
    assert sorted(path.name for path in Path("lean/web_weights").glob("*.bin")) == lean.shards
    assert has_encoder("lean/web_weights_style/merged")

    # These take the same base from the cache, whose files the first site shared.
    for setting in ("references = 0", "train = false"):
        Path("other.toml").write_text(setting)
        assert "comes from the cache" in cli("build", *flags, "--config=other.toml").succeeded().err
        assert has_encoder("_site/web_weights")

    cli("build", zoo.style, "--base=lean/web_weights").refused("without the VAE's encoder", "references = 0")
    cli("pack", "lean/web_weights", "--out=base").refused("without its encoder", "original")
    for base in ("lean", "_site"):
        cli("build", zoo.style, f"--base={base}/web_weights", "--config=lean.toml", "--out=again").succeeded()
        assert opened("again/web_weights").shards == lean.shards and opened("again/web_weights").left_out == ["encoder"]


def test_build_prints_the_download_of_any_task(cli, zoo):
    for adapter in (zoo.tone, zoo.accent):
        result = build(adapter)
        assert result.download.on_demand == {} and result.download.first < result.bytes
        assert f"A visitor downloads {show_bytes(result.download.first)} before" in cli("build", adapter).out
    with in_pieces:
        said = cli("build", zoo.style, "--base", zoo.klein("even")).succeeded().out
    parts = read_json(Path("_site/site.json"))["base"]["on_demand"]
    assert f"embedding, which has {show_bytes(parts['embedding'])}" in said
    assert f"encoder adds {show_bytes(parts['encoder'])}" in said
