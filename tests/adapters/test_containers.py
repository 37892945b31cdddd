"""Each container against the library that writes it, whole and damaged."""

import argparse
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys
import zipfile

import gguf
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from support.packed import assert_close, read_updates
from support.trainers import save, save_gguf, save_onnx_checkpoint
from webpack_lora import InputError, pack
from webpack_lora.adapters.containers.detect import read_container

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
WRITERS = {
    "safetensors": lambda path, tensors: save(path, tensors),  # noqa: PLW0108
    "zip": lambda path, tensors: torch.save(tensors, path),
    "legacy": lambda path, tensors: torch.save(tensors, path, _use_new_zipfile_serialization=False),
}
PAIR = {"x.lora_A.weight": torch.ones(2, 3), "x.lora_B.weight": torch.ones(4, 2)}


def read(path):
    return {name: tensor.read() for name, tensor in read_container(path, path.name).tensors.items()}


@pytest.mark.parametrize("container", WRITERS)
@given(
    shape=st.lists(st.integers(1, 5), max_size=3),
    dtype=st.sampled_from([torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int64]),
    seed=st.integers(0, 2**32),
)
def test_round_trips(tmp_path_factory, container, shape, dtype, seed):
    whole = (torch.randn((3, *shape), generator=torch.Generator().manual_seed(seed)) * 100).to(dtype)
    # Views of one storage, as a state dict has after fusing or transposing.
    tensors = {"whole": whole, "part": whole[1], "spaced": whole[::2], "turned": whole.transpose(0, -1)}
    WRITERS[container](path := tmp_path_factory.mktemp("file") / "weights", tensors)
    found = read(path)
    assert {name: values.tolist() for name, values in found.items()} == {
        n: t.float().tolist() for n, t in tensors.items()
    }


@pytest.mark.parametrize("container", ["safetensors", "zip"])
@pytest.mark.parametrize("dtype", FLOAT8)
def test_every_8_bit_float(tmp_path, container, dtype):
    values = torch.arange(256, dtype=torch.uint8).view(dtype)
    WRITERS[container](tmp_path / "x", {"x": values})
    decoded = read_container(tmp_path / "x", "x").tensors["x"].load(0, 256)
    assert np.array_equal(decoded, values.float().nan_to_num(np.nan, np.nan, np.nan).numpy(), equal_nan=True)


def test_a_training_checkpoint_with_parameters_and_an_optimiser(tmp_path):
    weights = {name: torch.nn.Parameter(tensor) for name, tensor in PAIR.items()}
    extra = {"optimizer": {"state": {0: {"exp_avg": torch.ones(2)}}}, "args": argparse.Namespace(lr=1), "epoch": 3}
    torch.save({"state_dict": weights, **extra}, tmp_path / "last.ckpt")
    assert read(tmp_path / "last.ckpt").keys() == PAIR.keys()


@pytest.mark.parametrize("container", ["zip", "legacy"])
def test_a_files_code_is_not_run(tmp_path, container):
    class Acting:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    WRITERS[container](tmp_path / "x.bin", PAIR | {"extra": Acting()})
    with pytest.raises(InputError, match=r"asks to run '\w+\.mkdir'"):
        read(tmp_path / "x.bin")
    assert not (tmp_path / "ran").exists()


def test_the_converter_and_reading_need_only_numpy(tmp_path):
    torch.save(PAIR, tmp_path / "x.bin")
    script = """if True:
        import sys, pathlib, numpy
        before = set(sys.modules)
        import webpack_lora.packing.convert
        from webpack_lora.adapters.read import read_adapter
        from webpack_lora.families.registry import NAMING
        from webpack_lora.support.files import LocalFiles
        print(read_adapter(LocalFiles(pathlib.Path(sys.argv[1])), "x.bin", NAMING)
              .layers["x"].update().change.dense().sum())
        print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"numpy"})"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == [
        "24.0",
        "{'webpack_lora'}",
    ]


@pytest.mark.parametrize("kind", ["F16", "BF16", "Q8_0"])
def test_gguf_types(tmp_path, kind):
    a, b, layer = torch.randn(32, 64), torch.randn(40, 32), "model.layers.0.mlp.up_proj"
    tensors = {f"{layer}.lora_A.weight": a, f"{layer}.lora_B.weight": b}
    pack(save_gguf(tmp_path / "x.gguf", tensors, "llama", 16, 8, gguf.GGMLQuantizationType[kind]), out=tmp_path / "p")
    assert_close(read_updates(tmp_path / "p"), {layer: b @ a / 2})


@pytest.fixture(scope="module")
def samples(zoo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    tensors = dict(list(load_file(zoo.tone / "adapter_model.safetensors").items())[:2])
    for name, write in WRITERS.items():
        write(folder / name, tensors)
    save_gguf(folder / "gguf", tensors, "qwen2", 8, 12)
    return lambda name: save_onnx_checkpoint(folder / name, tensors) if not (folder / name).exists() else folder / name


@pytest.mark.parametrize("container", [*WRITERS, "gguf", "onnx"])
@settings(max_examples=80)
@given(seed=st.integers(0, 2**32))
def test_damage_gives_a_message_or_finite_weights(samples, tmp_path_factory, container, seed):
    data, random = bytearray(samples(container).read_bytes()), np.random.default_rng(seed)
    for _ in range(random.integers(1, 4)):
        # Headers lie at one end or the other.
        data[random.integers(-700, 700)] = random.choice([0, 1, 127, 255, random.integers(256)])
    (folder := tmp_path_factory.mktemp("damaged")).joinpath("x").write_bytes(data)
    try:
        pack(folder / "x", out=folder / "packed")
    except InputError as error:
        assert str(folder / "x") in str(error)
    else:
        assert all(np.isfinite(update).all() for update in read_updates(folder / "packed").values())


@pytest.mark.parametrize("container", [*WRITERS, "gguf", "onnx"])
@pytest.mark.parametrize("kept", [0.02, 0.3, 0.9])
def test_a_cut_off_download(cli, samples, tmp_path, container, kept):
    data = samples(container).read_bytes()
    (tmp_path / "x.bin").write_bytes(data[: int(len(data) * kept)])
    cli("pack", tmp_path / "x.bin", "--out", "packed").refused("x.bin", "cut off")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2**45) | st.floats() | st.sampled_from(["", "i8", "../x", "lora-i8"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "start", "end"]), inner),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    twice = PAIR | {f"diffusion_model.{name}": tensor for name, tensor in PAIR.items()}
    return pack(save(folder / "x.safetensors", twice), out=folder / "packed").out


@settings(max_examples=120)
@given(data=st.data(), value=JSON)
def test_a_damaged_manifest_gives_a_message_or_the_same_layer(packed, tmp_path_factory, data, value):
    folder = shutil.copytree(packed, tmp_path_factory.mktemp("damaged") / "packed")
    place = manifest = json.loads((folder / "manifest.json").read_bytes())
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not (place[key] and isinstance(place[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        place = place[key]
    place[key] = value
    (folder / "manifest.json").write_text(json.dumps(manifest))
    try:
        pack(folder, out=folder.parent / "again")
    except InputError as error:
        assert str(folder) in str(error)
    else:
        assert_close(read_updates(folder.parent / "again"), read_updates(packed), within=1e-9)


def safetensors_with(header):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


def zip_with(path, program):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", program)
    return path.read_bytes()


def endless():
    loop = {}
    loop |= {"a": loop, "b": loop}
    return pickle.dumps(loop, 2)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda _: struct.pack("<Q", 2**40) + b"{}", "The limit is 100,000,000"),
        (lambda _: safetensors_with(dict.fromkeys(map(str, range(100_001)), 0)), "100,001 tensors. The limit"),
        (lambda _: safetensors_with({"x": {"shape": [2**20, 2**20]}}), "values a tensor"),
        (lambda _: b"GGUF" + struct.pack("<IQQ", 3, 2**40, 0), "tensors. The limit"),
        (lambda _: b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"x", 9, 0, 2**60), "cut off"),
        (lambda path: zip_with(path, b"\x80\x02Nr\xff\xff\xff\xff."), "memo index"),
        (lambda path: zip_with(path, b"\x80\x04\x8e" + struct.pack("<Q", 2**50)), "damaged"),
        (lambda path: zip_with(path, endless()), "nested more than 8 deep"),
    ],
)
def test_limits(tmp_path, contents, message):
    (tmp_path / "x").write_bytes(contents(tmp_path / "x"))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x")
