"""An adapter's layers as PEFT or diffusers reads them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch

from ..adapters.copies import changed_rows, difference, is_untrained
from ..adapters.layer import Layer
from ..adapters.modules import token_layers
from ..adapters.source import AdapterSource
from ..adapters.vocabulary import token_rows
from ..bases.base import CheckpointBase
from ..families.opening import base_of_site
from ..families.registry import family_of
from ..formats.fullrank import DenseDelta
from ..formats.lowrank import Factors
from ..formats.site import Site
from ..formats.tensor import Tensor
from ..formats.update import Update
from ..formats.weight_deltas import Adaptation, TokenRows, WeightDeltas
from ..oracle.oracle import floats, is_loaded_whole
from ..support.errors import InputError


def upstream_reader(source: AdapterSource, base: CheckpointBase | None) -> str | None:
    """The library that can be trusted to read this adapter, if there is one."""
    if source.packed or not _needs_weights(source):
        return None if source.packed else source.adapter.native_to
    one_network = base is not None and source.used_base is base and len(base.checkpoint.components) == 1
    # A trained copy of a whole matrix shows only once the adapter is on its base.
    loadable = base and one_network and is_loaded_whole(base.checkpoint) and not source.needs_cut
    return "PEFT" if loadable and source.adapter.native_to == "PEFT" else None


def _needs_weights(source: AdapterSource) -> bool:
    """Whether upstream must load it into the base's own weights, since loading it changes them."""
    return any(each.unused or (each.layer and each.layer.initialisation) for each in source.adapter.modules)


def read_upstream(site: Site, source: AdapterSource, base: CheckpointBase | None, scratch: Path) -> Adaptation:
    assert source.file is not None
    oracle = family_of(base_of_site(site).architecture).oracle()
    if whole := base if _needs_weights(source) else None:
        [network] = oracle(site, None, whole.checkpoint).weights.networks.values()
        if size := source.deltas.vocabulary:
            _resize(network, whole, size)
    else:
        # Its weights are never written or read, so they take no memory.
        network = oracle.empty_network(site, source.shapes).to_empty(device="cpu")
    path = source.files.path(source.file)
    if source.adapter.native_to == "diffusers":
        oracle.load_diffusers_adapter(network, path)
    else:
        assert source.adapter.config is not None
        # Written again, because PEFT stumbles on a byte-order mark or a number in quotes.
        scratch.mkdir(exist_ok=True)
        (scratch / "adapter_config.json").write_text(json.dumps(source.adapter.config.data), "utf-8")
        config = peft.LoraConfig.from_pretrained(str(scratch))
        try:
            peft.PeftModel.from_pretrained(
                network, path.parent, config=config, low_cpu_mem_usage=not whole, torch_device="cpu"
            )
        except KeyError as error:
            raise InputError(
                f"PEFT cannot load {source.label}, which lacks a tensor that its config asks for: {error}.\n"
                "Save the adapter again, or take that module out of the config's modules_to_save."
            ) from error

    layers = {}
    for name, module in network.named_modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            own = source.adapter.layers.get(name)
            weight = _tensor(network, f"{name}.weight") if whole else own.weight if own else None
            # On real weights, a layer that the config names and the file lacks has B = 0.
            if (update := _update(module, weight)) and (own or not whole or update.change.norm):
                layers[name] = update
    return _with_loaded_weights(network, whole, layers) if whole else Adaptation(layers, WeightDeltas())


def _resize(network: Any, base: CheckpointBase, size: int) -> None:
    """New rows are the mean of the others, as transformers makes them, but without its noise."""
    network.resize_token_embeddings(size, mean_resizing=False)
    for layer, (count, _) in token_layers(base.linear_layers()).items():
        table = network.get_submodule(layer).weight.data
        table[count:] = table[:count].mean(dim=0, dtype=torch.float64)


def _with_loaded_weights(network: Any, base: CheckpointBase, layers: dict[str, Update]) -> Adaptation:
    """Adds whatever loading did to the base's own tensors."""
    rows: dict[str, TokenRows] = {}
    floats, matrices = {}, base.linear_layers()
    tables = token_layers(matrices)
    for name in [*(f"{layer}.weight" for layer in matrices), *base.float_tensors()]:
        layer, original, loaded = name.rpartition(".")[0], base.tensor(name), _tensor(network, name)
        assert original is not None
        update = layers.get(layer)
        if layer in tables and name.endswith(".weight"):
            if found := token_rows(loaded, original, update):
                rows[layer] = next((each for each in rows.values() if each.same_as(found)), found)
            if update:
                layers[layer] = update.resized(original.shape[0])
            continue
        loaded = Tensor.of(loaded.read().reshape(original.shape), name, loaded.file)
        if is_untrained(loaded, original):
            continue
        change = difference(loaded, original)
        if layer not in matrices:
            floats[name] = change
            continue
        update = update or Layer((matrices[layer][0], matrices[layer][1])).update()
        if name.endswith(".bias"):
            layers[layer] = replace(update, bias=change.read() + (0 if update.bias is None else update.bias))
        # PiSSA and OLoRA have taken their part out of the weight. A copy that is only rounded is no change.
        elif len(changed_rows(loaded, original)):
            layers[layer] = replace(update, change=DenseDelta(change.read() + update.difference(change.read())))
    return Adaptation(layers, WeightDeltas(rows, floats))


def _tensor(network: Any, name: str) -> Tensor:
    """As the module uses it now, through any of PEFT's wrappers."""
    path, _, key = name.rpartition(".")
    return Tensor.of(getattr(network.get_submodule(path), key).detach().float().numpy(), name, "PEFT's model")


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
        weight = torch.from_numpy(base_weight.read().reshape(len(up), -1).copy())
        ratio = dora.weight.float().flatten() / dora.get_weight_norm(weight, up @ down, scale).flatten()
        up, gain = up * ratio[:, None], floats(ratio - 1)
    elif module.lora_magnitude_vector:
        # We read no magnitude where upstream did, and the check must fail.
        gain = np.full(len(up), np.nan, np.float32)
    return Update(Factors(floats(up), floats(down), np.full(len(down), scale)), gain, bias)
