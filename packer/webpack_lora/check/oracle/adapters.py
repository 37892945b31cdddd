"""An adapter's layers as PEFT or diffusers reads them."""

import json
from pathlib import Path
from typing import Any

import accelerate
import diffusers
import numpy as np
import peft
import transformers

from ...adapter_source import AdapterSource
from ...config import Config
from ...files import LocalFiles
from ...site.site import Site
from ...weights.lowrank import Factors
from .common import floats, text_config


def upstream_reader(source: AdapterSource) -> str | None:
    """The library that can be trusted to read this adapter, if there is one."""
    if source.packed or source.alpha is not None:
        return None
    return source.adapter.native_to


def read_upstream(site: Site, source: AdapterSource, scratch: Path) -> dict[str, Factors]:
    assert source.file is not None
    # Its weights are never written or read, so they take no memory.
    network = _empty_network(site, source).to_empty(device="cpu")
    path = source.source.files.path(source.file)
    if upstream_reader(source) == "diffusers":
        state, metadata = diffusers.Flux2KleinPipeline.lora_state_dict(
            path.parent, weight_name=path.name, return_lora_metadata=True
        )
        network.load_lora_adapter(state, metadata=metadata, adapter_name="default", low_cpu_mem_usage=True)
    else:
        assert source.adapter.config is not None
        # Written again, because PEFT stumbles on a byte-order mark or a number in quotes.
        scratch.mkdir()
        (scratch / "adapter_config.json").write_text(json.dumps(source.adapter.config.data), "utf-8")
        config = peft.LoraConfig.from_pretrained(str(scratch))
        peft.PeftModel.from_pretrained(network, path.parent, config=config, low_cpu_mem_usage=True, torch_device="cpu")

    layers = {}
    for name, module in network.named_modules():
        # A layer that the config names and the file lacks stays empty, and would be B = 0 on a real model.
        if isinstance(module, peft.tuners.lora.LoraLayer) and not module.lora_B["default"].weight.is_meta:
            down, up = floats(module.lora_A["default"].weight), floats(module.lora_B["default"].weight)
            layers[name] = Factors(up, down, np.full(len(down), float(module.scaling["default"])))
    return layers


def _empty_network(site: Site, source: AdapterSource) -> Any:
    def config(folder: str) -> dict[str, Any]:
        return Config.read(LocalFiles(site.root / site.base.folder / folder), "config.json").data

    with accelerate.init_empty_weights():
        if site.pipeline == "chat":
            return transformers.AutoModelForCausalLM.from_config(text_config(config("")))
        if all(name.startswith("model.") for name in source.shapes):
            return transformers.AutoModelForCausalLM.from_config(text_config(config("text_encoder")))
        return diffusers.Flux2Transformer2DModel.from_config(config("transformer"))
