"""What a run starts from: the layers that a training_config.json names, or an earlier adapter's factors."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ..adapters.locate import PEFT_CONFIG, PEFT_WEIGHTS
from ..adapters.mobile_transformers import declared_adapter
from ..adapters.modules import token_layers
from ..adapters.source import AdapterSource
from ..bases.base import Base
from ..bases.tokenizer import Tokenizer
from ..bases.tokenizer_difference import tokenizer_difference
from ..families.opening import base_of_site
from ..families.registry import NAMING
from ..formats.lowrank import Factors
from ..formats.site import Site
from ..packing.choose_tokenizer import choose_tokenizer
from ..packing.fit import match_layers
from ..support.config import Config, json_bytes
from ..support.errors import InputError
from ..support.files import LocalFiles


def declared_options(path: Path, base: Base) -> dict[str, Any]:
    """The rank, alpha and layers of MobileTransformers' settings."""
    config = Config.read(LocalFiles(path.parent), path.name)
    layers, rank = base.linear_layers(), config.integer("rank")
    adapter = declared_adapter(config, NAMING.for_base(base.architecture.module_names, layers))
    for name, layer in adapter.layers.items():
        if layer.shape != layers.get(name):
            found = f"that is {list(layers[name])}" if name in layers else "there is no such layer"
            raise InputError(
                f"{config.label} does not fit this site: it has {name} as {list(layer.shape)}, and here {found}.\n"
                "Build the site on the model that these settings were written for."
            )
        if [pair.rank for pair in layer.pairs] != [rank]:
            raise InputError(f"{config.label} has a rank of {rank}, and the shapes of {name} have another.")
    return {"rank": rank, "alpha": config.positive("alpha"), "targets": list(adapter.layers)}


def write_factors(adapter: AdapterSource, site: Site, folder: Path) -> list[Path]:
    """A PEFT config and its weights. A plain LoRA's factors and scale are kept apart, since AdamW would notice."""
    base = base_of_site(site)
    match_layers(adapter, base)
    if not adapter.packed and adapter.adapter.interleaved:
        adapter.use_base(base)
    tensors, alphas = {}, {}
    for name, update in ({} if adapter.needs_base else adapter.updates()).items():
        factors = update.change
        if not isinstance(factors, Factors) or update.gain is not None or update.bias is not None:
            break
        scale = float(factors.weights[0]) if factors.weights[0] > 0 and np.ptp(factors.weights) == 0 else 1.0
        alphas[name] = float(f"{scale * factors.rank:.12g}")
        for letter, values in (("A", factors.down * (factors.weights / scale)[:, None]), ("B", factors.up)):
            tensors[f"base_model.model.{name}.lora_{letter}.weight"] = np.ascontiguousarray(values, np.float32)
    if adapter.deltas or adapter.needs_base or len(alphas) < len(adapter.shapes):
        remedy = "Build it into the site, and train on top of it with --adapter."
        if adapter.deltas.rows or token_layers(base.linear_layers()).keys() & adapter.modules:
            remedy = "Build it with --merge, and train on a site whose --base is the merged model."
        raise InputError(
            f"Training cannot go on from {adapter.label}, because it is more than a plain LoRA's two factors.\n{remedy}"
        )
    # The base's own may have been saved beside it, and is then no choice of the adapter's.
    known = [Tokenizer.in_folder(each.parent) for each in dict.fromkeys((site.base_tokenizer, site.tokenizer))]
    own, _ = choose_tokenizer(known[0], base.architecture, [adapter])
    if all(tokenizer_difference(own, each, pads_prompts=base.architecture.pads_prompts) for each in known):
        raise InputError(
            f"{adapter.label} brings its own tokenizer or chat template, and {site.root} has another.\n"
            "Build a site from that adapter, and train there."
        )
    config, weights = folder / PEFT_CONFIG, folder / PEFT_WEIGHTS
    config.write_bytes(json_bytes({"alpha_pattern": alphas}))
    safetensors.numpy.save_file(tensors, weights)
    return [config, weights]
