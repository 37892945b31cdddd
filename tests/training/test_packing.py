"""A trained adapter that is saved and added again must be the same one, by its fingerprint."""

import base64
import json

import numpy as np
import safetensors.numpy
from support.zoo import read_json
from webpack_lora import pack


def test_the_trainer_rounds_to_the_packers_own_bytes(units, tmp_path):
    random, tensors = np.random.default_rng(0), {}
    for layer, (outputs, inputs) in {"q_proj": (4001, 6000), "v_proj": (7, 9)}.items():
        down, up = (random.standard_normal(shape, np.float32) for shape in ((24, inputs), (outputs, 24)))
        # Values halfway between two steps, and a row of zeros.
        down[0, :5], up[0] = [127, 0.5, 2.5, -1.5, -2.5], 0
        name = f"base_model.model.model.layers.0.self_attn.{layer}"
        tensors |= {f"{name}.lora_A.weight": down, f"{name}.lora_B.weight": up}
    config = json.dumps({"peft_type": "LORA", "r": 24, "lora_alpha": 7, "alpha_pattern": {}})
    weights = safetensors.numpy.save(tensors)
    (folder := tmp_path / "adapter").mkdir()
    (folder / "adapter_config.json").write_text(config)
    (folder / "adapter_model.safetensors").write_bytes(weights)
    [shard] = read_json(pack(folder, out=tmp_path / "packed").out / "manifest.json")["files"]
    assert units("trainersShard", {"config": config, "weights": base64.b64encode(weights).decode()}) == shard["sha256"]
