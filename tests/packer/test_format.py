import hashlib
import itertools
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from support.packed import read_entries, read_updates
from support.zoo import contents, edit_json, read_json
from webpack_lora import InputError, build, pack
from webpack_lora.formats.folder import PackedFolder
from webpack_lora.formats.writer import FolderWriter
from webpack_lora.support.files import LocalFiles

SIX_KEYS = ["format", "rank", "base", "merged", "shards", "entries"]


def test_kleins_two_step_manifest(shared, tmp_path):
    example = read_json(shared / "examples" / "klein-2step.manifest.json")
    tensors = {
        f"transformer.{entry['name'].removesuffix('.q')}.weight": torch.ones(entry["shape"], dtype=torch.bfloat16)
        for entry in example["entries"]
        if entry["kind"] == "i8"
    }
    save_file(tensors, tmp_path / "lora.safetensors")
    pack(tmp_path / "lora.safetensors", out=tmp_path / "packed", rank=64, name="2step")
    manifest = read_json(tmp_path / "packed" / "manifest.json")
    assert list(manifest)[:6] == list(example) == SIX_KEYS
    assert {key: manifest[key] for key in SIX_KEYS} == example
    assert manifest["files"][0]["bytes"] == 100_172_800


def test_an_adapter_holds_its_scaled_update(zoo, tmp_path):
    pack(zoo.manner, out=tmp_path, name="x", shard_size="1KiB")
    manifest, source = read_json(tmp_path / "manifest.json"), load_file(zoo.manner / "adapter_model.safetensors")
    assert [manifest[key] for key in SIX_KEYS[:4]] == ["lora-i8", 20, "web_weights", "web_weights_x"]
    names = [entry["name"] for entry in manifest["entries"]]
    assert names == sorted(names) and len(names) == 2 * len(source)
    for file in manifest["files"]:
        assert hashlib.sha256((tmp_path / file["name"]).read_bytes()).hexdigest() == file["sha256"]
        assert file["sha256"][:8] in file["name"]
    layer = "model.layers.1.mlp.down_proj"
    a, b = (source[f"base_model.model.{layer}.lora_{side}.weight"].numpy() for side in "AB")
    update = read_updates(tmp_path)[layer]
    assert np.linalg.norm(update - 1.5 * b @ a) < 0.01 * np.linalg.norm(update)


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=12), st.integers(1024, 4000), st.integers(1, 700))
def test_entries_are_aligned_and_straddle_only_when_they_must(tmp_path_factory, sizes, shard_bytes, slab):
    folder = tmp_path_factory.mktemp("shards")
    arrays = {f"t{i}": np.random.default_rng(i).integers(-127, 128, size, np.int8) for i, size in enumerate(sizes)}
    writer = FolderWriter(folder, shard_bytes)
    for name, array in arrays.items():
        writer.add(name, "i8", array.shape, (array[start : start + slab] for start in range(0, len(array), slab)))
    writer.finish({"format": "web-weights"}, {})
    manifest, reader = read_json(folder / "manifest.json"), PackedFolder(LocalFiles(folder))
    assert all(0 < file["bytes"] <= shard_bytes for file in manifest["files"])
    for entry in manifest["entries"]:
        array = arrays[entry["name"]]
        assert entry["off"] % 256 == 0
        if entry["bytes"] <= shard_bytes // 256 * 256:
            assert entry["off"] + entry["bytes"] <= manifest["files"][entry["shard"]]["bytes"]
        assert np.array_equal(read_entries(folder)[entry["name"]], array)
        assert np.array_equal(reader.array(entry["name"], len(array) // 2), array[len(array) // 2 :])


def test_a_cut_is_printed_and_recorded(cli, zoo, tmp_path):
    source = load_file(zoo.manner / "adapter_model.safetensors")
    values = [torch.linalg.svdvals(source[name] @ source[name.replace("_B", "_A")]) for name in source if "_B" in name]
    best = torch.stack([each[5:].norm() for each in values]).norm() / torch.cat(values).norm()
    printed = cli("pack", zoo.manner, "--rank", 5, "--out", tmp_path / "cut").succeeded().out
    assert f"rank 5, error {best:.1%}"[:-3] in printed and f"({best:.2%} from the rank cut)" in printed
    assert len(read_json(tmp_path / "cut" / "manifest.json")["cut_errors"]) == 6


def test_packed_folders_are_sources_too(zoo, tmp_path):
    pack(zoo.tone, out=tmp_path / "adapter", shard_size="2KiB")
    pack(zoo.llama, out=tmp_path / "base", shard_size="3KiB")
    build(tmp_path / "adapter", base=tmp_path / "base", out=tmp_path / "twice")
    build(zoo.tone, out=tmp_path / "once")
    once, twice = ({k: v for k, v in contents(tmp_path / site).items() if "web_" in k} for site in ("once", "twice"))
    assert once == twice


def test_a_manifest_with_only_six_keys(zoo, tmp_path):
    full, bare = tmp_path / "full", tmp_path / "bare"
    pack(zoo.tone, out=full, shard_size="4KiB")
    manifest = read_json(full / "manifest.json")
    bare.mkdir()
    for number, file in enumerate(manifest["files"]):
        shutil.copy(full / file["name"], bare / f"shard_{number:03}.bin")
    (bare / "manifest.json").write_text("{}")
    edit_json(bare / "manifest.json", **dict(itertools.islice(manifest.items(), 6)))
    pack(bare, out=tmp_path / "again", shard_size="4KiB")
    assert contents(tmp_path / "again") == contents(full)


def test_a_later_version_is_refused_by_name(zoo, tmp_path):
    pack(zoo.tone, out=tmp_path / "packed")
    edit_json(tmp_path / "packed" / "manifest.json", version=3)
    with pytest.raises(InputError, match="lora-i8 version 3"):
        pack(tmp_path / "packed", out=tmp_path / "again")


def test_building_twice_gives_the_same_bytes_and_no_local_path(zoo, tmp_path):
    for out in ("a", "b"):
        build(zoo.style, base=zoo.klein("even"), rank=2, out=tmp_path / out)
    build(zoo.tone, out=tmp_path / "chat")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    for path in tmp_path.rglob("*"):
        assert not path.is_symlink()
        assert path.is_dir() or zoo.root.name.encode() not in path.read_bytes()
