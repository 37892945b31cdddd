"""An adapter's layers as PEFT or diffusers reads them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch

from ..adapters.source import AdapterSource
from ..families.opening import base_of_site
from ..families.registry import family_of
from ..formats.lowrank import Factors
from ..formats.site import Site
from ..formats.tensor import Tensor
from ..formats.update import Update
from ..oracle.oracle import floats


def upstream_reader(source: AdapterSource) -> str | None:
    """The library that can be trusted to read this adapter, if there is one."""
    return None if source.packed else source.adapter.native_to


def read_upstream(site: Site, source: AdapterSource, scratch: Path) -> dict[str, Update]:
    assert source.file is not None
    oracle = family_of(base_of_site(site).architecture).oracle()
    # Its weights are never written or read, so they take no memory.
    network = oracle.empty_network(site, source.shapes).to_empty(device="cpu")
    path = source.files.path(source.file)
    if upstream_reader(source) == "diffusers":
        oracle.load_diffusers_adapter(network, path)
    else:
        assert source.adapter.config is not None
        # Written again, because PEFT stumbles on a byte-order mark or a number in quotes.
        scratch.mkdir()
        (scratch / "adapter_config.json").write_text(json.dumps(source.adapter.config.data), "utf-8")
        config = peft.LoraConfig.from_pretrained(str(scratch))
        peft.PeftModel.from_pretrained(network, path.parent, config=config, low_cpu_mem_usage=True, torch_device="cpu")

    layers = {}
    for name, module in network.named_modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            own = source.adapter.layers.get(name)
            if update := _update(module, own.weight if own else None):
                layers[name] = update
    return layers


def _update(module: Any, base_weight: Tensor | None) -> Update | None:
    if "default" in module.lora_embedding_A:
        up, down = module.lora_embedding_A["default"].T, module.lora_embedding_B["default"].T
    else:
        up, down = module.lora_B["default"].weight, module.lora_A["default"].weight
    # A layer that the config names and the file lacks stays empty, and would be B = 0 on a real model.
    if up.is_meta:
        return None
    up, down, scale = up.float().flatten(1), down.float().flatten(1), float(module.scaling["default"])
    gain = bias = None
    if "default" in module.lora_B and module.lora_B["default"].bias is not None:
        bias = floats(module.lora_B["default"].bias.float() * scale)
    if module.lora_magnitude_vector and base_weight:
        dora = module.lora_magnitude_vector["default"]
        ratio = dora.weight.float().flatten() / dora.get_weight_norm(
            torch.from_numpy(base_weight.read().copy()), up @ down, scale
        )
        up, gain = up * ratio[:, None], floats(ratio - 1)
    elif module.lora_magnitude_vector:
        # We read no magnitude where upstream did, and the check must fail.
        gain = np.full(len(up), np.nan, np.float32)
    return Update(Factors(floats(up), floats(down), np.full(len(down), scale)), gain, bias)
