"""Reads packed folders by docs/format.md alone, with none of the packer's code."""

import numpy as np
from support.zoo import contents, read_json


def read_entries(folder):
    manifest = read_json(folder / "manifest.json")
    data = b"".join((folder / file["name"]).read_bytes() for file in manifest["files"])
    starts = np.cumsum([0, *(file["bytes"] for file in manifest["files"])])
    kinds = {"i8": "i1", "f16": "<f2", "f32": "<f4", "u32": "<u4"}
    return {
        entry["name"]: np.frombuffer(
            data, kinds[entry["kind"]], np.prod(entry["shape"]), starts[entry["shard"]] + entry["off"]
        ).reshape(entry["shape"])
        for entry in manifest["entries"]
    }


def read_matrices(folder):
    entries = read_entries(folder)
    names = [name.removesuffix(".q") for name in entries if name.endswith(".q")]
    return {name: entries[f"{name}.q"] * entries[f"{name}.s"][:, None].astype(np.float64) for name in names}


def read_updates(folder):
    """B @ A for each layer."""
    matrices = read_matrices(folder)
    layers = [name.removesuffix(".lora_A") for name in matrices if name.endswith(".lora_A")]
    return {layer: matrices[f"{layer}.lora_B"] @ matrices[f"{layer}.lora_A"] for layer in layers}


def shards(folder):
    return {name: sha256 for name, sha256 in contents(folder).items() if "shard_" in name}


def relative(actual, expected):
    expected = np.asarray(expected, np.float64)
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)


def assert_close(updates, expected, within=0.012):
    assert updates.keys() == expected.keys()
    assert max(relative(updates[layer], expected[layer]) for layer in expected) < within
